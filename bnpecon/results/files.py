"""Results as netCDF files."""

import hashlib
import os
import secrets
from pathlib import Path

import xarray as xr

from bnpecon.core.errors import InputError
from bnpecon.results.container import SCHEMA_VERSION, Result, assemble, groups_of

# HDF5 ignores bytes past its own end, so a checksum can follow them. It is checked first, since
# damage that HDF5 does not notice gives wrong numbers, or even crashes it.
_MARK = b"bnpecon sha256"
_TRAILER = len(_MARK) + hashlib.sha256().digest_size


def _checksum(path: Path, length: int) -> bytes:
    """The trailer for the first ``length`` bytes of a file."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for start in range(0, length, 2**24):
            digest.update(file.read(min(2**24, length - start)))
    return _MARK + digest.digest()


def _is_altered(path: Path) -> bool:
    """Whether a file fails its checksum. One that ArviZ wrote has none."""
    with path.open("rb") as file:
        length = file.seek(max(path.stat().st_size - _TRAILER, 0))
        trailer = file.read()
    return trailer.startswith(_MARK) and trailer != _checksum(path, length)


def save(fit: Result, path: str | os.PathLike[str]) -> None:
    """Write a result to a netCDF file. If that fails, any earlier file stays whole.

    The file holds the rows that were fitted, so share it only where you could share those.
    """
    groups, target = groups_of(fit), Path(path).expanduser().resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise InputError(f"Cannot save to {str(path)!r}: give a file in a folder that exists.")
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=fit.attrs), **groups})
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        tree.to_netcdf(temporary, engine="h5netcdf")
        with temporary.open("ab") as file:
            file.write(_checksum(temporary, temporary.stat().st_size))
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result that `save` wrote, under either generation of ArviZ. No code in it runs."""
    source, name = Path(path).expanduser(), repr(str(path))
    if not source.is_file():
        raise InputError(f"There is no file {name}.")
    if _is_altered(source):
        raise InputError(f"{name} is damaged: it has changed since it was saved.")
    try:
        with xr.open_datatree(source, engine="h5netcdf") as tree:
            attributes = {str(key): value for key, value in tree.attrs.items()}
            groups = {str(key): node.to_dataset().load() for key, node in tree.children.items()}
    except Exception as error:  # HDF5 reports damage in many ways
        raise InputError(f"{name} is damaged, or is no netCDF file: {error}") from error
    if "schema_version" not in attributes or "estimator" not in attributes:
        raise InputError(f"{name} is a netCDF file, but no result of bnpecon.")
    if str(attributes["schema_version"]) != str(SCHEMA_VERSION):
        raise InputError(
            f"{name} was saved by a newer bnpecon ({attributes.get('bnpecon_version')}). "
            "Upgrade to open it."
        )
    return assemble(groups, attributes)
