import json
import os

import pytest
from sqlalchemy import make_url

from app.errors import BadSetting
from app.settings import load_settings


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("BRIDGE_")]:
        monkeypatch.delenv(name)

    def loaded(config=None, flags=None, **variables):
        if config is not None:
            (tmp_path / ".meadow.config.json").write_text(json.dumps(config), encoding="utf-8-sig")
        for name, value in variables.items():
            monkeypatch.setenv(f"BRIDGE_{name}", value)
        return load_settings(None, flags)

    return loaded


def test_each_source_overrides_the_one_before(load):
    assert [load().port, load({"Port": 1}).port, load(PORT="2").port, load(flags={"Port": 3}).port] == [8000, 1, 2, 3]


def test_the_originals_source_block_is_read_as_meadow(load):
    meadow = load(
        {"Source": {"ServerURL": "http://a/1.0", "UserID": "u", "Password": False}}, MEADOW_PASSWORD="p"
    ).meadow
    assert (meadow.server_url, meadow.user_id, meadow.password.get_secret_value(), meadow.concurrency) == (
        "http://a/1.0/",
        "u",
        "p",
        8,
    )


def test_the_nearest_option_wins_and_the_top_prefix_is_the_default_systems(load):
    crm = {"BulkUpsertBatchSize": 2, "AutoRun": False, "Entities": {"Book": {"BulkUpsertBatchSize": 3}}}
    settings = load(
        {"AdapterSetGUIDMarshalPrefix": "TOP", "BulkUpsertBatchSize": 1, "Systems": {"crm": crm}}, AUTO_RUN="true"
    )
    options = [
        settings.system_options(system).for_entity(entity)
        for system, entity in [("default", "Book"), ("crm", "Author"), ("crm", "Book")]
    ]
    assert [(block.adapter_set_guid_marshal_prefix, block.bulk_upsert_batch_size) for block in options] == [
        ("TOP", 1),
        ("CRM", 2),
        ("CRM", 3),
    ]
    assert (settings.auto_run_of("default").interval_seconds, settings.auto_run_of("crm")) == (10, None)


def test_mappings_and_hooks_are_found_beside_the_configuration(load, tmp_path):
    (tmp_path / "pets.json").write_text('{"Entity": "Pet"}')
    (tmp_path / "hooks_beside_config.py").write_text("def mark(source, marshaled): pass")
    settings = load({"Mappings": {"pets": "pets.json"}, "MarshalHook": "hooks_beside_config:mark"})
    assert (settings.mappings, settings.marshal_hook.__name__) == ({"pets": {"Entity": "Pet"}}, "mark")


@pytest.mark.parametrize(
    ("config", "variables", "named"),
    [
        ({"Meadow": {"Concurency": 1}}, {}, "Meadow.Concurency"),
        ({"Systems": {"a": {"Entities": {"Book": {"OnOverflow": "hush"}}}}}, {}, "Systems.a.Entities.Book.OnOverflow"),
        ({"Systems": {"a": {}, "b": {"AdapterSetGUIDMarshalPrefix": "a"}}}, {}, "AdapterSetGUIDMarshalPrefix"),
        ({"MarshalHook": "absent_module:f"}, {}, "MarshalHook"),
        ({"Mappings": {"m": {"GUIDStrategy": {}}}}, {}, "Mappings.m"),
        ({"Mappings": {"m": "absent.json"}}, {}, "absent.json"),
        ({"AllowedOrigins": ["*"]}, {}, "AllowedOrigins"),
        ({"Systems": {"a": {"WebhookSecret": "whsec_hush!"}}}, {}, "WebhookSecret"),
        ({}, {"API_KEYS": "hush"}, "BRIDGE_API_KEYS"),
        ({}, {"API_KEYS": '[{"key": "hush", "role": "root"}]'}, "BRIDGE_API_KEYS"),
        ({}, {"API_KEYS": '[{"key": "hush", "role": "read", "system": "absent"}]'}, "APIKeys"),
        ({}, {"MEADOW_URL": "http://user:hush@host/"}, "BRIDGE_MEADOW_URL"),
        ({}, {"MEADOW_PASSWORD": "hush"}, "BRIDGE_MEADOW_USER"),
        ({}, {"DATABASE_URL": "mysql://user:hush@host/db"}, "BRIDGE_DATABASE_URL"),
        ({}, {"DATABSE_URL": "hush"}, "Did you mean BRIDGE_DATABASE_URL"),
    ],
)
def test_a_wrong_setting_names_itself_and_not_its_value(load, config, variables, named):
    with pytest.raises(BadSetting, match=named) as raised:
        load(config, **variables)
    assert "hush" not in str(raised.value)


def test_a_variable_stands_in_any_secret_or_url_but_not_in_a_mapping(load, monkeypatch):
    for name, value in {"HUSH": "p@ss/${X}", "SERVER": "db.example", "SHOP_SECRET": "whsec_c2VjcmV0"}.items():
        monkeypatch.setenv(name, value)
    mapping = {"Entity": "Book", "GUIDTemplate": "{~D::${HUSH}~}", "Mappings": {"Title": "${~D:Record.price~}"}}
    config = {
        "DatabaseURL": "postgresql://bridge:${HUSH}@${SERVER}/bridge",
        "Meadow": {"ServerURL": "https://${SERVER}/1.0/", "Headers": {"X-Key": "a ${HUSH}"}, "Token": "pa$$w${o}r${d"},
        "Notify": [{"URL": "https://${SERVER}/hook", "Secret": "${SHOP_SECRET}"}],
        "Systems": {"shop": {"WebhookSecret": ["${SHOP_SECRET}"], "Events": [mapping]}},
    }

    settings = load(config, API_KEYS='[{"key": "${HUSH}", "role": "read"}]')

    url, shop = make_url(settings.database_url.get_secret_value()), settings.systems["shop"]
    assert (url.password, url.host, settings.meadow.server_url) == (
        "p@ss/${X}",
        "db.example",
        "https://db.example/1.0/",
    )
    secrets = (*settings.meadow.secrets, settings.api_keys[0].key.get_secret_value())
    assert secrets == ("pa$$w${o}r${d", "a p@ss/${X}", "p@ss/${X}")
    assert shop.webhook_secret[0].get_secret_value() == settings.notify[0].secret.get_secret_value() == "whsec_c2VjcmV0"
    assert shop.events == [mapping]


@pytest.mark.parametrize(
    "secret", ["${UNSET}", "${EMPTY}", "${SET:-hush}", "${SET", "$SHOP_SECRET", "$SET", "$(SET)", "%SET%", "{{ .SET }}"]
)
def test_a_secret_that_only_names_a_variable_stops_the_start(load, monkeypatch, secret):
    monkeypatch.setenv("SET", "hush")
    monkeypatch.setenv("EMPTY", "")

    with pytest.raises(BadSetting, match=r"^Systems\.shop\.WebhookSecret: ") as refusal:
        load({"Systems": {"shop": {"WebhookScheme": "shopify", "WebhookSecret": secret}}})

    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("setting", "value", "variable"),
    [
        ("APIKeys", [{"key": "k", "role": "admin"}], "API_KEYS"),
        ("AllowedOrigins", ["https://board.example"], "ALLOWED_ORIGINS"),
        ("AllowAnonymous", False, "ALLOW_ANONYMOUS"),
    ],
)
def test_access_is_granted_in_one_place_only(load, setting, value, variable):
    with pytest.raises(BadSetting, match=rf"{setting} is set both in \.meadow\.config\.json and in BRIDGE_{variable}"):
        load({setting: value}, **{variable: json.dumps(value)})


def test_nor_under_its_name_in_python(load):
    with pytest.raises(BadSetting, match="api_keys"):
        load({"api_keys": []}, API_KEYS='[{"key": "k", "role": "admin"}]')
