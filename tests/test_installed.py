"""The built wheel, without extras, in a clean environment outside the checkout."""

import os
import subprocess
import sys
import venv

import pytest
from synthetic import ROOT


@pytest.mark.skipif(sys.platform != "linux", reason="expects Linux's folders")
def test_the_wheel_does_the_main_job_and_compiles_once_though_its_folder_is_closed(tmp_path):
    def run(*command):
        env = {key: value for key, value in os.environ.items() if key not in ("NUMBA_CACHE_DIR", "PYTHONPATH")}
        env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result

    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)  # the wheel is built from the source archive
    venv.create(tmp_path / "env")
    [wheel] = tmp_path.glob("*.whl")
    install = "install", "--only-binary", ":all:", "--no-compile", wheel
    subprocess.run([sys.executable, "-m", "pip", "-q", "--python", tmp_path / "env/bin/python", *install], check=True)
    [package] = tmp_path.glob("env/lib/*/site-packages/taxopath")
    assert not any((package.parent / name).exists() for name in ("torch", "sklearn", "pandas"))
    source = ROOT / "src" / "taxopath"
    assets = {file.relative_to(source) for kind in ("html", "css", "js", "svg") for file in source.rglob(f"*.{kind}")}
    assert {"server/review/static/index.html", "evaluation/report/page.html"} <= set(map(str, assets))
    assert [asset for asset in assets if not (package / asset).is_file()] == []
    # A file in place of each cache folder stops even root from writing there.
    for folder in {file.parent for file in package.rglob("*.py")}:
        (folder / "__pycache__").touch()

    taxopath, examples = tmp_path / "env/bin/taxopath", ROOT / "examples"
    train = taxopath, "train", examples / "past.csv", "--taxonomy", examples / "taxonomy.csv", "-o", "model"
    assert run(*train).stderr.count("Compiling") == 1
    (tmp_path / "test.csv").write_text("title,label\nBlack holes in galaxies,P01\nLaser light,P02\n")
    later = [
        run(*train),
        run(taxopath, "predict", examples / "new.csv", "-m", "model", "-o", "answers.xlsx", "--hint", "P"),
        run(taxopath, "predict", "--text", "Gravitational waves from black holes"),
    ]
    assert not any("Compiling" in result.stderr for result in later)
    assert ",MPS." in later[2].stdout
    assert "P02" in run(taxopath, "inspect", "answers.xlsx", "--label-column", "predicted").stdout
    assert '"exact": 1.0' in run(taxopath, "evaluate", "test.csv", "-m", "model", "--json").stdout
    compiled = [len(list((tmp_path / "cache").rglob(pattern))) for pattern in ("*.nbi", "*.nbc")]
    assert compiled[0] == compiled[1] > 0, "a kernel was compiled for two sets of types"
