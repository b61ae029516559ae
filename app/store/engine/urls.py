"""The URL of another program's database, which we read or clone into. `setting` tells a message where it was given."""

from sqlalchemy import URL, exc, make_url

from app.errors import RunFailure

_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
    "mssql": "mssql+pymssql",
}
_EXTRAS = {"psycopg": "postgres", "pymysql": "mysql"}


def spelled_url(text: str, setting: str) -> URL:
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        raise RunFailure(f"{setting}: expected a URL such as sqlite:///shop.db or postgresql://user@host/db.") from None
    if "@" in f"{url.host}{url.database}" and url.host:  # The password's tail would show as the host's name.
        raise RunFailure(f'{setting}: write an "@" in the password as %40.')
    return url


def with_driver(url: URL, setting: str) -> URL:
    url = url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
    try:
        dialect = url.get_dialect()
        if dialect.is_async:
            raise RunFailure(f"{setting}: {url.drivername} is an asyncio driver. Leave the driver's name out.")
        dialect.import_dbapi()
    except (exc.NoSuchModuleError, ValueError):
        raise RunFailure(
            f"{setting}: SQLAlchemy has no dialect {url.drivername}. Check the spelling, or install its package."
        ) from None
    except ImportError:
        driver = url.get_driver_name()
        package = f'".[{_EXTRAS[driver]}]"' if driver in _EXTRAS else driver
        raise RunFailure(f"{setting} needs the driver {driver}, which is missing: pip install {package}") from None
    return url
