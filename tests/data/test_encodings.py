import pytest
from tables import ROWS, read, rows_of

from tfbert import TfbertError

SENTENCES = {
    "cp1252": "Le café était “très” bon, et ça coûte 5 €.",
    "latin-1": "The shop in Järvenpää sells crème brûlée \x81 and more.",
    "cp1251": "Этот чайник отлично работает каждый день",
    "cp1250": "Świetny film, gorąco polecam każdemu, kto lubi śmiech",
    "cp1253": "Πολύ καλή ταινία, την προτείνω σε όλους",
    "cp1254": "Ürün çok kötü, hiç beğenmedim, param boşa gitti",
    "gb18030": "这个水壶很好用我很满意质量不错值得购买",
    "big5hkscs": "這個水壺很好用我很滿意品質不錯值得購買",
    "cp932": "このやかんはとても使いやすくて満足しています",
    "cp949": "이 주전자는 사용하기 편하고 아주 만족합니다",
}


def written(folder, rows, encoding):
    path = folder / "a.tsv"
    path.write_bytes(
        "".join("\t".join(row) + "\n" for row in [["text", "label"], *rows]).encode(encoding)
    )
    return path


@pytest.mark.parametrize("encoding", SENTENCES)
def test_a_code_page_is_found_and_named(encoding, tmp_path):
    rows = [[SENTENCES[encoding], label] for _, label in ROWS]
    path = written(tmp_path, rows, encoding)

    table = read(path)

    assert rows_of(table) == rows_of(read(path, encoding=encoding)) == rows
    assert "utf-8" not in table.how


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["plain words", SENTENCES["cp1251"]])
def test_unicode_is_no_guess(encoding, text, tmp_path, capsys):
    rows = [[text, "pos"], *ROWS]
    assert rows_of(read(written(tmp_path, rows, encoding))) == rows
    assert not capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding, tmp_path):
    rows = [*ROWS * 1000, [SENTENCES["cp1252"], "pos"]]
    assert rows_of(read(written(tmp_path, rows, encoding)))[-1] == rows[-1]


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251", "gb18030"])
def test_damaged_utf_8_is_refused_at_its_line(encoding, tmp_path):
    path = written(tmp_path, [[SENTENCES[encoding], label] for _, label in ROWS], "utf-8")
    path.write_bytes(path.read_bytes() + b"cut short \xe2\x82\tpos\n")
    with pytest.raises(TfbertError, match="not valid utf-8 near line 14"):
        read(path)


def test_binary_data_is_refused(tmp_path):
    (tmp_path / "a.csv").write_bytes(bytes(range(256)) * 9)
    with pytest.raises(TfbertError, match="not valid utf-8"):
        read(tmp_path / "a.csv")
