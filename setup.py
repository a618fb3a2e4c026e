"""Builds the package from settings.ini."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
config = parser["DEFAULT"]

setup(
    name=config["lib_name"],
    version=config["version"],
    description=config["description"],
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    author=config["author"],
    keywords=config["keywords"],
    license="MIT",
    python_requires=f">={config['min_python']}",
    packages=find_packages(include=["textlinks_nb*"]),
    package_data={"": ["py.typed", "static/*"]},
    install_requires=config["requirements"].split(),
    extras_require={
        key.removesuffix("_requirements"): value.split()
        for key, value in config.items()
        if key.endswith("_requirements")
    },
    entry_points={
        "console_scripts": config["console_scripts"].split(),
        "nbdev": ["textlinks_nb=textlinks_nb._modidx:d"],
    },
)
