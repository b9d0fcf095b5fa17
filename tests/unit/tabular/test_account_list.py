"""Parsing of account list files."""

import pytest

from monitor.config.loader import load_config
from monitor.setup.config_review import iter_warnings
from monitor.tabular.account_list import read_account_list, read_accounts
from tests.support.files import collect_input_errors
from tests.support.files import save_file as save_file

FOLLOWING_JS = """window.YTD.following.part0 = [
  {"following": {"accountId": "12", "userLink": "https://twitter.com/intent/user?user_id=12"}}
]"""
WATCH = '[[watch]]\nname = "a"\n'


@pytest.mark.parametrize(
    "content",
    [
        "ada\nbo_2\n",
        "\ufeff@Ada\r\n\r\n# people\r\nhttps://x.com/BO_2?s=20  # a friend, of sorts\r\n",
        "twitter.com/ada/\rmobile.twitter.com/bo_2/status/1",
        "@ada, @bo_2",
        "Handle\nada\nbo_2",
        "Name,On X?,Profile URL\nAda,Yes,https://x.com/ada\nBo,Yes,https://x.com/bo_2",
        'Name,Twitter Handle,Notes\n"Lovelace, Ada",ada,"two\nlines"\n,,\nBo #2,\'@bo_2,',
        "sep=;\n#;Nom;Username\n1;Ada;ada\n2;Bo;bo_2",
        "Name,Account,Twitter URL\nA,acme,https://x.com/ada\nB,globex,https://x.com/bo_2",
        "Account,Twitter page\nAcme,https://x.com/ada\nGlobex,https://x.com/bo_2",
        "Name,Socials\nAcme,https://x.com/ada\nGlobex,https://x.com/bo_2",
        "Journalists:\n@ada\n@bo_2",
        "accounts:\n  - ada\n  - bo_2",
        "Account,Social handle\nAcme,@ada\nGlobex,@bo_2",
        "Account,Twitter name\nAcme,ada\nGlobex,bo_2",
        "Account,Twitter ID\nAcme,ada\nGlobex,bo_2",
        "Twitter name,Handle\nLovelace,ada\nBo,bo_2",
        "Author,Tw handle\nLovelace,ada\nBo,bo_2",
        "author,text\nada,@acme is down\nbo_2,@acme is up",
        "author,post\nada,https://x.com/ada/status/1\nbo_2,https://x.com/bo_2/status/2",
        "name,handle,beat\nAda,ada,maths,\nBo,bo_2,music,",
        '@handle,Bio\nada,"maths\n#AI, too"\nbo_2,',
        "Ada Lovelace\t@ada\nBo\t@bo_2",
        "Our press list, March\n\nName;Handle\nAda;ada\nBo;bo_2",
        "Accounts,\n,\nname,twitter\nAda,ada\nBo,bo_2",
        "Exported by,@me\nname,account,city\nAda,ada,London\nBo,bo_2,Paris",
        "People to follow\nUsername\nada\nbo_2",
        "Person,Social\nName,Twitter\nAda,ada\nBo,bo_2",
        "id,user.name,in_reply_to_screen_name,user.screen_name\n99999,Ada,cy,ada\n88888,Bo,,bo_2",
        "text,author\nhello,ada\nbye,bo_2",
        "twitter\nada\nbo_2",
        "Instagram handle,X (formerly Twitter)\nada.l,ada\nbo,bo_2",
        "twitter_id,username\n783214,ada\n6253282,bo_2",
        "name,account,platform\nAda,ada,Twitter\nBo,bo_2,Twitter",
        "name,url,Pseudo\nAda,https://ada.example,@ada\nBo,https://bo.example,@bo_2",
        "handle,followers\nada,5\nhandle,followers\nbo_2,6\nTotal,11",
        "name,handle\nAda #maths,ada\nBo,bo_2",
        "```\n- @ada\n2. Bo Two (@bo_2)\n```",
        "@ada @bo_2",
        "https://twitter.com/intent/follow?screen_name=ada\n＠bo_2",
        "name;handle\r\nAdá;ada\r\nBø;bo_2".encode("cp1252"),
        "name\thandle\r\nAdá\tada\r\nBø\tbo_2".encode("utf-16"),
        '["ada", "@bo_2"]',
        '{"data": [{"id": "783214", "username": "ada"}, {"id": "12", "username": "bo_2"}]}',
        '{"user": {"screen_name": "ada"}, "tags": []}\n{"user": {"screen_name": "bo_2"}}',
        '{"maths": ["ada"], "music": ["bo_2"]}',
    ],
)
def test_common_file_formats_are_read(save_file, content):
    assert read_account_list(save_file(content)) == (["ada", "bo_2"], [])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("ada\n\nbad handle\n", "line 3: 'bad handle'"),
        ("https://x.com/i/lists/5", "line 1"),
        ("Ada,London\nBo,Paris", "several columns"),
        ("ada,science\nbo,author\ncy,news", "several columns"),
        ("ada,Twitter\nbo,Twitter", "several columns"),
        ("TwitterData\nada\nbo", "could be a heading or an account"),
        ("name,handle\nAda,\n", "no accounts"),
        ("Account,Pseudo\nAcme,@ada\nGlobex,@bo", "columns 'Account' and 'Pseudo'"),
        ("name,handle,notes\nLovelace, Ada,ada_x,", "line 2: 'Ada' may not be the handle"),
        ("783214\n6253282\n12", "by numeric id (line 1: 783214)"),
        ("user_id\n783214\n1234567890123456789", "by numeric id (line 2"),
        ("name,id\nAda,1.23457E+18", "by numeric id"),
        ("[783214, 6253282]", "by numeric id (item 1"),
        (FOLLOWING_JS, "put the accounts on an X list"),
        ("ada\nbo\n783214", "line 3: '783214' is an account's id"),
        ("handle\nada\n#NAME?", "line 3: #NAME? is a spreadsheet error"),
        ('["ada",\n"bo",]', "line 2: this is not valid JSON"),
        ("[]", "no accounts"),
        ("[" * 100_000, "nested too deeply"),
        ("Name\nada", "a heading or an account"),
        ('handle,notes\nada,"open\nbo,x', "quotation marks"),
        ("@ada, bo, cy", "several columns"),
        ("Name,Handle\n#1 Fan,bo", "line 2: '#1 Fan,bo' could be a comment"),
        ("People to follow\nada\nbo_2", "if it is a heading, start the line with #"),
        ("Journalists\nhandle\nada\nbo_2", "line 1: 'Journalists' could be a heading"),
        ("Journalists\n\nAda\nBo_2", "line 1: 'Journalists' could be a heading"),
        ("Ada\nbo_2\nbo_2", "line 1: 'Ada' could be a heading"),
        ("@ada\n\nBo_2\n@ada", "line 3: 'Bo_2' could be a heading"),
        ("Ada\n@bo_2\n@bo_2", "line 1: 'Ada' could be a heading"),
        ('{"result": {"users": ["ada"]}}', "the key 'result.users' holds a nested list"),
        ('{"username": "me", "friends": ["ada"]}', "the key 'friends' holds a nested list"),
        ('[{"name": "a", "all": ["ada"]}, {"name": "b"}]', "the key 'all' holds a nested list"),
        ("groups:\n  press:\n    - ada", "line 2: 'press:' is nested YAML"),
        ("- name: Ada\n  handle: ada", "line 1: '- name: Ada' is nested YAML"),
        ("# none\n", "no accounts"),
        ("a\n" * 50_002, "limit of 50,000"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_list_error_names_the_cause(save_file, content, expected):
    assert expected in collect_input_errors(read_accounts, save_file(content))[0]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("name,handle\nA,ada\nC,\nD,N/A\nE\nB,bo_2", "3 rows without a handle (line 3, line 4,"),
        ("name,handle\nA,ada\nC,TBD\nD,unknown\nB,bo_2", "2 rows without a handle"),
        ("Ada,@ada\nCy,\nBo,@bo_2", "1 row without a handle (line 2)"),
        ('["ada", null, "bo_2"]', "1 row without a handle (item 2)"),
        ("name,twitter,boss\n" + "C,,@cy\n" * 60 + "A,ada,@cy\nB,bo_2,@cy", "skipped 60 rows"),
    ],
)
def test_row_without_a_handle_produces_a_warning(save_file, content, expected):
    save_file(content, "people")
    config = load_config(save_file(f'{WATCH}accounts_file = "people"'))
    assert config.settings.watch[0].terms == ["from:ada", "from:bo_2"]
    (warning,) = iter_warnings(config)
    assert expected in warning


@pytest.mark.parametrize(
    ("content", "column_name"),
    [
        ("Account,Socials\nAcme,https://x.com/ada\nGlobex,https://x.com/bo_2", "Socials"),
        ("Username,Twitter\njsmith,ada\nkdoe,bo_2", "twitter"),
        ("Nom;Pseudo\nAda;@ada\nBo;@bo_2", "Pseudo"),
        ("X\n@ada\n@bo_2", "X"),
    ],
)
def test_ambiguous_column_requires_accounts_column(save_file, content, column_name):
    save_file(content, "people")
    config = f'{WATCH}accounts_file = "people"\n'
    assert "set accounts_column" in collect_input_errors(load_config, save_file(config))[0]
    loaded = load_config(save_file(f'{config}accounts_column = "{column_name}"'))
    assert loaded.settings.watch[0].accounts == ("ada", "bo_2")
    assert list(iter_warnings(loaded)) == []


def test_unknown_accounts_column_is_rejected(save_file):
    (message,) = collect_input_errors(read_accounts, save_file("handle\nada"), "Pseudo")
    assert "'Pseudo' (accounts_column) is not a header" in message


@pytest.mark.parametrize(
    "handles", [["x", "ada"], ["ada", "user", "bo"], ["ada", "bo", "handle"], ["nan", "twitter"]]
)
def test_account_named_like_a_header_is_kept(save_file, handles):
    assert read_accounts(save_file("\n".join(handles))) == handles


def test_digits_are_a_handle_only_with_an_at_sign(save_file):
    save_file("@123456\n511\nada", "people")
    config = save_file(f'{WATCH}accounts = "@654321"\naccounts_file = "people"')
    assert load_config(config).settings.watch[0].accounts == ("654321", "123456", "511", "ada")
    assert (
        "is an account's id"
        in collect_input_errors(load_config, save_file(f'{WATCH}accounts = "654321"'))[0]
    )


def test_workbook_is_rejected(save_file):
    assert (
        "save its sheet as CSV"
        in collect_input_errors(read_accounts, save_file(b"PK\3\4", "people.xlsx"))[0]
    )
