"""Opening a table of any supported format, from a file or from memory."""

import io
import json
import os
import re
import warnings
from pathlib import Path
from typing import Any

import pyarrow as pa
from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning

from faintmorph.catalogs.arrow import from_astropy, to_astropy
from faintmorph.catalogs.binary import ParquetTable, fits_tables
from faintmorph.catalogs.columns import has_positions
from faintmorph.catalogs.reader import InMemory, TableReader, table_errors
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.zipped import open_bytes

TableLike = Any  #: a path, an astropy table, a pandas data frame, an Arrow table or a dict of columns

MAX_PARSED_BYTES = 2 * 2**30  #: for formats that have to be parsed in memory

_TABLE_FILE = re.compile(r"(?i)\.(fits?|parquet|parq|pq|csv|tsv|ecsv|vot)(\.gz)?$")


def sidecar(path: Path) -> Path:
    """Where the header of a CSV or TSV file is kept, since those formats have no place for one."""
    return path.with_name(path.name + ".meta.json")


def _whole(path: Path) -> bytes:
    with open_bytes(path) as stream:
        content: bytes = stream.read(MAX_PARSED_BYTES + 1) if path.stat().st_size <= MAX_PARSED_BYTES else b""
    if not 0 < len(content) <= MAX_PARSED_BYTES:
        raise InputError(
            path, f"is over {MAX_PARSED_BYTES >> 30} GB, the limit for its format; use FITS, Parquet or CSV"
        )
    return content


def _through_astropy(path: Path, kind: str, **options: Any) -> list[TableReader]:
    table = Table.read(_whole(path).decode("utf-8-sig").splitlines(), format=f"ascii.{kind}", guess=False, **options)
    return [InMemory(path, from_astropy(table), dict(table.meta))]


def _votables(path: Path) -> list[TableReader]:
    from astropy.io.votable import parse

    elements = list(parse(io.BytesIO(_whole(path)), verify="ignore").iter_tables())
    return [
        InMemory(path, from_astropy(each.to_table(use_names_over_ids=True)), {p.name: p.value for p in each.params})
        for each in elements
    ]


def _cds_with_readme(path: Path) -> list[TableReader]:
    """A fixed-width CDS table, if a ReadMe beside it describes it."""
    from astropy.io import ascii

    for readme in path.parent.glob("ReadMe*"):
        lines = readme.read_text("latin-1").splitlines() if readme.is_file() else []
        for at, line in enumerate(lines):
            described = re.match(r"(?i)byte-by-byte description of file:\s*(.+)", line)
            names = re.split(r"[,\s]+", described[1].strip()) if described else []
            plain = Path(path.name.removesuffix(".gz"))
            if any(name and (plain.match(name) or name == plain.stem) for name in names):
                rules = [n for n in range(at, len(lines)) if lines[n].startswith("-----")]
                data = _whole(path).decode("utf-8-sig").splitlines()
                table = ascii.read(lines[at : rules[2] + 1] + data, format="cds", guess=False)
                return [InMemory(path, from_astropy(table))]
    return []


def _text_tables(path: Path, head: str) -> list[TableReader]:
    from faintmorph.catalogs.delimited import Delimited

    if head.startswith("# %ECSV"):
        return _through_astropy(path, "ecsv")
    if re.match(r"#\s+1\s+[A-Z]\w*", head):
        return _through_astropy(path, "sextractor")
    if re.search(r"(?i)byte-by-byte description", head):
        if path.name.lower().startswith("readme"):
            raise InputError(path, "is a CDS ReadMe, not a table; give the data file that it describes")
        return _through_astropy(path, "cds")
    if re.match(r"(\\.*\s*)*\|.*\|\s*\|\s*(int|double|char|float|real|long|[idcrfl])\b", head):
        return _through_astropy(path, "ipac")
    if path.suffix.lower() not in (".csv", ".tsv") and (found := _cds_with_readme(path)):
        return found
    if "\n#Table\t" in head:  # VizieR puts several tables in one file
        parts = re.split(rb"(?m)^#Table\t.*$", _whole(path))[1:]
        return [Delimited(path, lambda part=part: io.BytesIO(part)) for part in parts]  # type: ignore[misc]
    meta = json.loads(sidecar(path).read_text("utf-8")) if sidecar(path).is_file() else {}
    return [Delimited(path, lambda: open_bytes(path), meta)]


def _tables_in(path: Path) -> list[TableReader]:
    with open_bytes(path) as stream:
        start = stream.read(8)
        if start.startswith(b"SIMPLE"):
            return fits_tables(path)
        if start.startswith(b"PAR1"):
            return [ParquetTable(path)]
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11")):
            raise InputError(path, "is a spreadsheet or a zip archive; save the table as CSV, FITS or Parquet")
        stream.seek(0)
        head = io.TextIOWrapper(stream, "utf-8-sig").read(65536)
    return _votables(path) if head.lstrip().startswith("<") and "<VOTABLE" in head else _text_tables(path, head)


def _from_memory(table: Any) -> TableReader:
    if isinstance(table, pa.Table):
        return InMemory("the table", table)
    if hasattr(table, "reset_index"):
        frame = table.reset_index(drop=table.index.name in (None, *table.columns))
        return InMemory("the data frame", pa.Table.from_pandas(frame, preserve_index=False))
    table = table if isinstance(table, Table) else Table(table)
    return InMemory("the table", from_astropy(table), dict(table.meta))


def open_table(table: TableLike) -> TableReader:
    """Open a table. Of several in one file, the one with sky positions is taken, or the Nth with `file[N]`."""
    if isinstance(table, TableReader):
        return table
    if not isinstance(table, str | os.PathLike):
        with table_errors("the table"):
            return _from_memory(table)
    path, number = Path(table), None
    if not path.exists() and (match := re.fullmatch(r"(.+)\[(\d+)\]", str(path))):
        path, number = Path(match[1]), int(match[2])
    if not path.is_file():
        raise InputError(path, "is a folder, not a table" if path.is_dir() else "no such file")
    with table_errors(path), warnings.catch_warnings(action="ignore", category=AstropyWarning):
        sources = _tables_in(path)
    if not sources or not 1 <= (1 if number is None else number) <= len(sources):
        raise InputError(path, f"holds {len(sources)} tables")
    if number:
        return sources[number - 1]
    placed = [source for source in sources if has_positions(source)]
    if len(placed) > 1:
        raise InputError(path, f"holds {len(sources)} tables; choose one as '{path.name}[1]', '{path.name}[2]', ...")
    return placed[0] if placed else max(sources, key=lambda source: len(source.fields))


def table_files(table: TableLike) -> list[TableLike]:
    """The table itself, or the tables in a folder at any depth. Of a HATS folder, only its data files are taken."""
    if not isinstance(table, str | os.PathLike) or not Path(table).is_dir():
        return [table]
    folder = Path(table)
    files = sorted(
        file
        for file in folder.rglob("*")
        if _TABLE_FILE.search(file.name) and not file.name.startswith((".", "_")) and file.is_file()
    )
    if leaves := [file for file in files if any(part.startswith("Norder=") for part in file.parts)]:
        # A HATS collection also holds margin catalogues, which repeat rows.
        files = [file for file in leaves if not _in_hats_margin(file, folder)]
    if not files:
        raise InputError(folder, "holds no tables")
    return list(files)


def _in_hats_margin(file: Path, top: Path) -> bool:
    for parent in file.relative_to(top).parents:
        for properties in (top / parent / "hats.properties", top / parent / "properties"):
            if properties.is_file():
                return parent != Path() and bool(
                    re.search(r"dataproduct_type\s*=\s*margin", properties.read_text("utf-8"))
                )
    return False


def read_table(table: TableLike, verbatim: tuple[str, ...] = ()) -> Table:
    """A whole table, as an astropy table. In a text file, the `verbatim` columns, in any letter case, stay text."""
    source = open_table(table)
    return to_astropy(source.read(verbatim=[name for name in source.fields if name.lower() in verbatim]), source.meta)
