"""Prepares one TFDS data set, in a process that may import TensorFlow.

Usage: python -m repr_jax.datasets.images.tfds_prepare NAME RESULT_PATH
"""

import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from repr_jax.datasets.images.tfds import (
    get_array_record_directory,
    get_data_directory,
    import_tfds,
)
from repr_jax.utils.errors import UserError

_PROBE_TIMEOUT_SECONDS = 5


def prepare_dataset(name: str) -> Path:
    """Downloads a data set and converts it to ArrayRecord files.

    Concurrent calls need no lock. TFDS writes each download and the data set under a unique name
    and renames it, and a process whose rename fails uses the data set that is already there.

    Args:
        name: `NAME[/CONFIG][:VERSION]`.

    Returns:
        The directory of the prepared data set.

    Raises:
        UserError: If the name is unknown, the `image` or `label` feature is missing, or a file is
            unreachable or has the wrong checksum.
    """
    tfds = import_tfds()
    try:
        # `tfds.builder` would look up an unknown name in cloud storage.
        dataset_name, options = tfds.core.naming.parse_builder_name_kwargs(name)
        builder_class = tfds.core.registered.imported_builder_cls(str(dataset_name))
    except (ValueError, tfds.core.registered.DatasetNotFoundError):
        raise UserError("TFDS has no data set of that name.") from None
    builder = builder_class(
        data_dir=get_array_record_directory(), file_format="array_record", **options
    )
    features = dict(builder.info.features.items())
    if not (
        isinstance(features.get("image"), tfds.features.Image)
        and isinstance(features.get("label"), tfds.features.ClassLabel)
    ):
        raise UserError(f"expected the features image and label, got {', '.join(features)}.")
    download_directory = get_data_directory() / "downloads"
    manual_directory = download_directory / "manual"
    filenames = {url: info.filename for url, info in (builder.url_infos or {}).items()}
    _check_files_available(filenames, manual_directory)
    directory = Path(builder.data_dir)
    download_directory.mkdir(parents=True, exist_ok=True)
    # TFDS deletes an existing extraction to replace it, even while another process reads it.
    with tempfile.TemporaryDirectory(prefix="extracted-", dir=download_directory) as extract_path:
        config = tfds.download.DownloadConfig(
            extract_dir=extract_path, manual_dir=manual_directory, try_download_gcs=False
        )
        try:
            builder.download_and_prepare(download_dir=download_directory, download_config=config)
        except tfds.core.download.download_manager.NonMatchingChecksumError as error:
            message = str(error).split(":\n")[0]
            raise UserError(f"{message}. It is not the original file.") from error
        except Exception:  # The rename's error type depends on TFDS's file system backend.
            if not (directory / "dataset_info.json").exists():
                raise
    return directory


def _check_files_available(filenames_by_url: dict[str, str], manual_directory: Path) -> None:
    """Fails fast when offline. TFDS would retry for minutes, and not list the missing files."""
    manual_filenames = {path.name for path in manual_directory.glob("*")}
    missing_urls = [url for url, name in filenames_by_url.items() if name not in manual_filenames]
    if not missing_urls:
        return
    try:
        urllib.request.urlopen(missing_urls[0], timeout=_PROBE_TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError:
        pass  # The host is reachable, and may reject only this HTTP client.
    except OSError as error:
        raise UserError(
            f"its files cannot be downloaded ({getattr(error, 'reason', error)}). Give an .npz or"
            f" class directories in --config.tasks, or put these files in {manual_directory}:\n  "
            + "\n  ".join(missing_urls)
        ) from error


def main(name: str, result_path: str) -> None:
    """Writes the prepared directory to `result_path`, or an error message with exit status 1."""
    try:
        Path(result_path).write_text(str(prepare_dataset(name)))
    except UserError as error:
        Path(result_path).write_text(str(error))
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
