import io
import json

import pytest

from recurra.cli import run

REVIEWS = "id,note,mood\n" + "".join(f"{n},tasty dish {n},=good()\n-{n},awful dish {n},007\n" for n in range(60))
NAMES = "".join(f"{name} B-PER\nran O\n. O\n\nwe O\nsaw O\n{name} B-PER\n\n" for name in ["Ada", "Bob", "Cy"] * 5)


@pytest.fixture
def recurra(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(line, stdin="", status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        assert run(line.split()) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return command


def test_classify(recurra, tmp_path):
    (tmp_path / "a.csv").write_text(REVIEWS)
    (tmp_path / "stop.txt").write_text("dish")
    recurra("train classify a.csv -o m --epochs 2 --stop-words stop.txt --pooling mean --class-weight balanced")
    lines = recurra("predict m", "so tasty\n\nzzz\nawful").split("\n")
    assert (len(lines), lines[0], lines[3]) == (5, "'=good()", "007")
    assert recurra("predict m") == ""
    table = recurra("predict m a.csv --probabilities").splitlines()
    assert (len(table), table[0]) == (121, "label,p(007),p(=good())")

    (tmp_path / "b.csv").write_text("note,mood\ntasty,=good()\nawful,[b]new\n")
    scores = json.loads(recurra("evaluate m b.csv --json"))
    assert (scores["accuracy"], scores["unseen_labels"]) == (0.5, {"[b]new": 1})
    assert "counted wrong: [b]new (1)" in recurra("evaluate m b.csv")
    assert "Did you mean 'mood'" in recurra("train classify a.csv -o m2 --label moods", status=2)


def test_classify_with_several_labels(recurra, tmp_path):
    lines = ["__label__a __label__b red blue", "__label__a red", "__label__b blue"]
    (tmp_path / "a.txt").write_text("".join(f"{line} {n}\n" for n in range(30) for line in lines))
    recurra("train classify a.txt --valid a.txt -o m --epochs 2")
    assert recurra("predict m", "red blue 1\nblue 2\n") == "a,b\nb\n"
    assert "all labels right on 100.00%" in recurra("evaluate m a.txt")


def test_tag(recurra, tmp_path):
    (tmp_path / "a.txt").write_text(NAMES)
    recurra("train tag a.txt -o m --hidden-size 16 --char-size 8")
    assert (
        recurra("predict m", "we saw Ada\n\nBob ran .") == "we\tO\nsaw\tO\nAda\tB-PER\n\n\nBob\tB-PER\nran\tO\n.\tO\n\n"
    )
    assert recurra("predict m --tokenize", "Bob ran.") == "Bob\tB-PER\nran\tO\n.\tO\n\n"
    assert recurra("predict m a.txt").startswith("Ada B-PER B-PER\nran O O\n. O O\n\nwe O O\n")
    assert json.loads(recurra("evaluate m a.txt --json"))["span_f1"] == 1
    assert "span F1 1.000" in recurra("evaluate m a.txt")


def test_the_tagger_remembers_its_conllu_column(recurra, tmp_path):
    lines = "# text = we ran\n1\twe\t_\tPRON\t{}\t_\t_\t_\t_\t_\n2\tran\t_\tVERB\t{}\t_\t_\t_\t_\t_\n\n"
    (tmp_path / "a.conllu").write_text(lines.format("PRP", "VBD") * 8)
    recurra("train tag a.conllu --label xpos -o m --hidden-size 16 --char-size 8")
    assert recurra("predict m", lines.format("_", "_")) == lines.format("PRP", "VBD")


def test_seq2seq(recurra, tmp_path):
    (tmp_path / "a.de").write_text("eins\nzwei\n" * 40)
    (tmp_path / "a.en").write_text("=one\ntwo\n" * 40)
    recurra(
        "train seq2seq a.de a.en --valid a.de -o m --hidden-size 16 --num-layers 1 --epochs 12 --learning-rate 0.03"
    )
    assert recurra("predict m --beam-size 1", "zwei\n\neins") == "two\n\n=one\n"
    heading, best, second = (row.split(",") for row in recurra("predict m --n-best 2", "eins").splitlines())
    assert (heading, best[:2], best[3], second[1]) == (["source", "rank", "score", "output"], ["1", "1"], "'=one", "2")

    (tmp_path / "b.tsv").write_text("source\ttarget\neins\t=one\nzwei\tthree\n")
    assert json.loads(recurra("evaluate m b.tsv --json"))["exact_match"] == 0.5
    assert "exact match 100.0% on 80 pairs" in recurra("evaluate m a.de --references a.en")
    assert "a.de has 80 lines but b.tsv has 3" in recurra("evaluate m a.de --references b.tsv", status=2)


def test_the_tagger_remembers_its_column_of_words(recurra, tmp_path):
    (tmp_path / "a.conll").write_text("".join(f"s1 {line}\n" if line else "\n" for line in NAMES.splitlines()))
    recurra("train tag a.conll --text 2 --label 3 -o m --hidden-size 16 --char-size 8")
    assert json.loads(recurra("evaluate m a.conll --json"))["span_f1"] == 1


def test_a_file_named_by_a_flag_is_not_overwritten(recurra, tmp_path):
    (tmp_path / "a.csv").write_text(REVIEWS)
    (tmp_path / "words.txt").write_text("dish 1 2")
    for flag in ("--vectors", "--stop-words"):
        assert "would overwrite" in recurra(f"train classify a.csv {flag} words.txt -o words.txt", status=2)


def test_the_tagger_takes_files_of_another_kind_than_it_trained_on(recurra, tmp_path):
    (tmp_path / "a.txt").write_text(NAMES)
    recurra("train tag a.txt --label 2 -o m --hidden-size 16 --char-size 8")
    conllu = "1\tAda\t_\t{}\t_\t_\t_\t_\t_\t_\n2\tran\t_\t{}\t_\t_\t_\t_\t_\t_\n\n"
    assert recurra("predict m", conllu.format("_", "_")) == conllu.format("B-PER", "O")
    assert "would replace the words" in recurra("predict m --label form", conllu.format("_", "_"), status=2)
    assert recurra("predict m", "Ada NNP\nran VBD\n\nwe PRP\nsaw VBD\n").startswith("Ada NNP B-PER\nran VBD O\n")
    assert recurra("predict m --text 1", "Ada n\nran v\n") == "Ada n B-PER\nran v O\n"


def test_fine_tuning_takes_the_same_file_of_stop_words_and_no_other(recurra, tmp_path):
    (tmp_path / "a.csv").write_text(REVIEWS)
    (tmp_path / "stop.txt").write_text("Dish")
    command = "train classify a.csv --epochs 1 --stop-words stop.txt -o"
    recurra(f"{command} m")
    recurra(f"{command} tuned --from m")
    (tmp_path / "stop.txt").write_text("tasty")
    assert "cannot set stop_words" in recurra(f"{command} other --from tuned", status=2)
