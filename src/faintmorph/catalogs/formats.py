"""Opening a table of any supported format, from a file or from memory."""

import io
import os
import re
import warnings
from pathlib import Path
from typing import Any

import pyarrow as pa
from astropy.io import ascii, fits
from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning

from faintmorph.catalogs.arrow import from_astropy, to_astropy
from faintmorph.catalogs.binary import ParquetTable, fits_tables
from faintmorph.catalogs.columns import has_positions
from faintmorph.catalogs.delimited import NOT_TEXT, DelimitedTable
from faintmorph.catalogs.reader import InMemory, TableReader, table_errors
from faintmorph.catalogs.sidecar import read_notes
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import split_choice
from faintmorph.runtime.zipped import open_bytes

TableLike = Any  #: A path, an astropy table, a pandas data frame, an Arrow table or a dict of columns.

MAX_PARSED_BYTES = 2 * 2**30  #: The limit for formats that have to be parsed in memory.

_TABLE_FILE = re.compile(r"(?i)\.(fits?|parquet|parq|pq|csv|tsv|ecsv|vot)(\.gz)?$")
_CHUNK_BYTES = 2**20
_HEAD_CHARACTERS = 65536  # A text format is recognised from these.
_FITS_SIGNATURE, _PARQUET_SIGNATURE = b"SIMPLE", b"PAR1"
_SPREADSHEET_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11")  # Those of zip, which .xlsx and .ods use, and of .xls.
_SIMBAD_LOG = "::"  # SIMBAD's answer to a script has sections, such as "::console::", of which the last is the table.
_SEXTRACTOR_HEADER = re.compile(r"#\s+1\s+[A-Z]\w*")
_IPAC_HEADER = re.compile(r"(\\.*\s*)*\|.*\|\s*\|\s*(int|double|char|float|real|long|[idcrfl])\b")


def _read_whole(path: Path) -> bytes:
    """The file's unpacked content, if that is within `MAX_PARSED_BYTES`."""
    size = path.stat().st_size
    if size <= MAX_PARSED_BYTES:
        size = 0
        with open_bytes(path) as stream:  # a first reading keeps nothing, since a small archive may unpack to any size
            while size <= MAX_PARSED_BYTES and (chunk := stream.read(_CHUNK_BYTES)):
                if b"\0" in chunk:
                    raise InputError(path, NOT_TEXT)
                size += len(chunk)
    if size > MAX_PARSED_BYTES:
        cause = f"is over {MAX_PARSED_BYTES >> 30} GB, the limit for its format; use FITS, Parquet or CSV"
        raise InputError(path, cause)
    with open_bytes(path) as stream:
        return bytes(stream.read())


def _read_lines(path: Path) -> list[str]:
    return _read_whole(path).decode("utf-8-sig").splitlines()


def _through_astropy(path: Path, format_name: str) -> list[TableReader]:
    table = Table.read(_read_lines(path), format=f"ascii.{format_name}", guess=False)
    return [InMemory(path, from_astropy(table), dict(table.meta))]


def _votables(path: Path) -> list[TableReader]:
    from astropy.io.votable import parse

    readers: list[TableReader] = []
    content = _read_whole(path)
    if content.startswith(_SIMBAD_LOG.encode()):
        content = content[content.index(b"<", content.index(b"::data::")) :]
    for element in parse(io.BytesIO(content), verify="ignore").iter_tables():
        table = from_astropy(element.to_table(use_names_over_ids=True))
        readers.append(InMemory(path, table, {param.name: param.value for param in element.params}))
    return readers


def _cds_description(path: Path) -> list[str]:
    """The lines of a CDS ReadMe beside this file that describe its columns. There are none if no ReadMe names it."""
    unzipped = Path(path.name.removesuffix(".gz"))
    for readme in filter(Path.is_file, path.parent.glob("ReadMe*")):
        lines = readme.read_text("latin-1").splitlines()
        for start, line in enumerate(lines):
            heading = re.match(r"(?i)byte-by-byte description of file:\s*(.+)", line)
            patterns = re.findall(r"[^,\s]+", heading[1]) if heading else []
            if any(unzipped.match(pattern) or pattern == unzipped.stem for pattern in patterns):
                # Two ruled lines frame the description's own headings, and the third ends it.
                ruled = [number for number in range(start, len(lines)) if lines[number].startswith("-----")]
                return lines[start : ruled[2] + 1]
    return []


def _text_tables(path: Path, head: str) -> list[TableReader]:
    """The tables in a text file, whose format is recognised from `head`, its first characters."""
    if head.startswith("# %ECSV"):
        return _through_astropy(path, "ecsv")
    if _SEXTRACTOR_HEADER.match(head):
        return _through_astropy(path, "sextractor")
    if re.search(r"(?i)byte-by-byte description", head):
        if path.name.lower().startswith("readme"):
            raise InputError(path, "is a CDS ReadMe, not a table; give the data file that it describes")
        return _through_astropy(path, "cds")
    if path.suffix.lower() == ".rdb":
        return _through_astropy(path, "rdb")
    if _IPAC_HEADER.match(head):
        return _through_astropy(path, "ipac")
    if path.suffix.lower() not in (".csv", ".tsv") and (description := _cds_description(path)):
        table = ascii.read(description + _read_lines(path), format="cds", guess=False)
        return [InMemory(path, from_astropy(table))]
    if "\n#Table\t" in head:  # VizieR puts several tables in one file.
        parts = re.split(rb"(?m)^#Table\t.*$", _read_whole(path))[1:]
        return [DelimitedTable(path, content=part) for part in parts]
    return [DelimitedTable(path, read_notes(path))]


def _tables_in(path: Path) -> list[TableReader]:
    """Every table in a file, whose format is recognised from its content."""
    with open_bytes(path) as stream:
        signature = stream.read(len(_FITS_SIGNATURE))
        if signature == _FITS_SIGNATURE:
            return fits_tables(path)
        if signature.startswith(_PARQUET_SIGNATURE):
            return [ParquetTable(path)]
        if signature.startswith(_SPREADSHEET_SIGNATURES):
            raise InputError(path, "is a spreadsheet or a zip archive; save the table as CSV, FITS or Parquet")
        stream.seek(0)
        head = io.TextIOWrapper(stream, "utf-8-sig").read(_HEAD_CHARACTERS)
    if head.lstrip().startswith(("<", _SIMBAD_LOG)) and "<VOTABLE" in head:
        return _votables(path)
    return _text_tables(path, head)


def _from_memory(table: Any) -> TableReader:
    if isinstance(table, pa.Table):
        return InMemory("the table", table)
    if hasattr(table, "reset_index"):  # A pandas data frame, whose index is a column if it has a name of its own.
        frame = table.reset_index(drop=table.index.name in (None, *table.columns))
        return InMemory("the data frame", pa.Table.from_pandas(frame, preserve_index=False))
    if isinstance(table, fits.BinTableHDU | fits.TableHDU):
        table = Table.read(table)
    elif hasattr(table, "icrs"):  # A SkyCoord, whose module is slow to import.
        table = {"coord": table.reshape(-1)}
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
    if not path.exists() and (chosen := split_choice(str(path)))[1].isdecimal():
        path, number = Path(chosen[0]), int(chosen[1])
    if not path.is_file():
        raise InputError(path, "is a folder, not a table" if path.is_dir() else "no such file")
    with table_errors(path), warnings.catch_warnings(action="ignore", category=AstropyWarning):
        readers = _tables_in(path)
    if not readers or (number is not None and not 1 <= number <= len(readers)):
        raise InputError(path, f"holds {len(readers)} tables")
    if number is not None:
        return readers[number - 1]
    return _main_table(readers, path)


def _main_table(readers: list[TableReader], path: Path) -> TableReader:
    """The only table with sky positions, or the one with the most columns if none has them."""
    with_positions = list(filter(has_positions, readers))
    if len(with_positions) > 1:
        raise InputError(path, f"holds {len(readers)} tables; choose one as '{path.name}[1]', '{path.name}[2]', ...")
    if with_positions:
        return with_positions[0]
    return max(readers, key=lambda reader: len(reader.fields))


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
    """Whether the nearest HATS properties file above `file` is a margin's. The folder `top` is always wanted."""
    for parent in file.relative_to(top).parents:
        for properties in (top / parent / "hats.properties", top / parent / "properties"):
            if properties.is_file():
                if parent == Path():
                    return False
                return bool(re.search(r"dataproduct_type\s*=\s*margin", properties.read_text("utf-8")))
    return False


def read_table(table: TableLike, verbatim: tuple[str, ...] = ()) -> Table:
    """A whole table, as an astropy table. In a text file, the `verbatim` columns, in any letter case, stay text."""
    reader = open_table(table)
    text_columns = [name for name in reader.fields if name.lower() in verbatim]
    return to_astropy(reader.read(verbatim=text_columns), reader.meta)
