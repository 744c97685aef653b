import io
import json

from recurra.cli import run


def test_train_evaluate_predict_and_generate(tmp_path, monkeypatch, capsys):
    def recurra(line, stdin="", status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        assert run(line.split()) == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("one two three\n" * 200)
    (tmp_path / "a.csv").write_text("id,line\n1,one two three\n2,one two three\n")
    trained = recurra("train lm a.txt --valid a.txt -o m --hidden-size 32 --embedding-size 16 --learning-rate 0.03")
    assert "perplexity 1.0" in trained.err
    assert json.loads(recurra("evaluate m a.txt --json").out)["tokens"] == 800
    assert "on 8 tokens" in recurra("evaluate m a.csv --text line").out

    good, empty, bad = map(float, recurra("predict m", "one two three\n\nthree two").out.splitlines())
    assert 0 >= good > max(empty, bad)
    assert recurra("predict m").out == ""

    assert recurra("generate m --prompt one --max-tokens 5 --top-k 1").out == "one two three\none two\n"
    assert "'zebra'" in recurra("generate m --prompt zebra --seed 0").err
    assert "top_p must be" in recurra("generate m --top-p 2", status=2).err
