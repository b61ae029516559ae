import asyncio

import pytest

from app.main import open_bridge
from app.settings import Settings


@pytest.fixture
def with_set(configure, meadow):
    def run(work, **config):
        async def main():
            async with open_bridge(Settings.model_validate(configure(**config))) as bridge:
                await work(bridge.systems["default"])

        asyncio.run(main())

    return run
