"""In the project's folder: licences.py FOLDER CPU. Adds its licence, and those of its crates and models."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path


def main() -> None:
    folder, command = Path(sys.argv[1]), ["cargo", "metadata", "--quiet", "--locked", "--format-version=1"]
    listing = subprocess.run([*command, f"--filter-platform={sys.argv[2]}-unknown-linux-gnu"], check=True, stdout=subprocess.PIPE)
    rows = []
    for crate in json.loads(listing.stdout)["packages"]:
        if crate["source"]:
            rows.append(f"{crate['name']}\t{crate['version']}\t{crate['license']}\n")
            (own := folder / "crates" / f"{crate['name']}-{crate['version']}").mkdir(parents=True)
            for file in Path(crate["manifest_path"]).parent.iterdir():
                if file.is_file() and re.match("(?i)licen[cs]e|copying|notice|unlicense", file.name):
                    shutil.copy(file, own)
    (folder / "crates.tsv").write_text("".join(rows))
    models = tomllib.loads(Path("models/manifest.toml").read_text()).values()
    rows = [f"{model['title']}\t{model.get('hub') or model['wheel']}\t{model['licence']}\n" for model in models]
    (folder / "models.tsv").write_text("".join(rows))
    shutil.copy("LICENSE", folder)


if __name__ == "__main__":
    main()
