"""Recursive search of a directory for audio and video files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from earmark.audio.bitstream import Bitstream
from earmark.audio.headers import ByteView, find_audio_start
from earmark.audio.limits import AudioError

# A file with one of these suffixes is listed regardless of its content, so errors are reported.
_MEDIA_SUFFIX_TEXT = (
    ".3g2 .3ga .3gp .3gpp .aa .aac .aax .ac3 .ac4 .adts .aif .aifc .aiff .alaw .amr .ape .asf .au "
    ".avi .awb .bwf .caf .dff .divx .ds2 .dsf .dss .dts .dv .eac3 .ec3 .f4a .f4v .flac .flv .g722 "
    ".g729 .gsm .m2a .m2t .m2ts .m2v .m4a .m4b .m4p .m4r .m4s .m4v .mka .mkv .mlp .mov .mp1 .mp2 "
    ".mp3 .mp4 .mpa .mpc .mpeg .mpg .mpga .mts .mxf .oga .ogg .ogm .ogv .oma .opus .pcm .qcp .qt "
    ".ra .rf64 .rm .rmvb .sbc .shn .silk .snd .sph .spx .tak .thd .ts .tta .ulaw .vob .voc .vox "
    ".w64 .wav .wave .weba .webm .wma .wmv .wtv .wv"
)
MEDIA_SUFFIXES = frozenset(_MEDIA_SUFFIX_TEXT.split())
_TYPESCRIPT_SUFFIXES = (".ts", ".mts")

# A file that starts with one of these magic numbers is listed regardless of its suffix.
_MEDIA_MAGIC_PATTERN = (
    rb"(?s)(RIF[FX]|RF64|BW64)....(WAVE|AVI |CDXA|QLCM|XWMA)|riff\x2e\x91|FORM....(AIF|8SVX)"
    rb"|fLaC|OggS|ID3[\x02-\x04]|\x1aE\xdf\xa3|FLV\x01|0&\xb2u|\0\0\x01\xba|\x06\x0e\+4\x02\x05"
    rb"|caff\0|\.snd\0|wvpk|TTA1|#!AMR|\x02?#!SILK|NIST_1A|PVF1\n|\.RMF|\.ra\xfd|MAC .[\x0e\x0f]"
    rb"|DSD \x1c|DHAV|(G.{187}){4}|(....G.{187}){4}|....(ftyp|moov|moof|styp|mdat)"
)
# Images, documents, archives, data and executables. FFmpeg would detect an MP3 inside some.
_NON_MEDIA_MAGIC_PATTERN = (
    rb"(?s)\xff\xd8\xff|\x89PNG|GIF8|BM....\0\0|II\*\0|MM\0\*|RIFF....WEBP|8BPS|%PDF"
    rb"|....ftyp(avi[fs]|hei[cmsx]|hev[cx]|m[is]f1|crx |jp[2x] |jxl )"
    rb"|\xd0\xcf\x11|PK[\x03\x05]|\x1f\x8b|BZh|\xfd7zXZ|7z\xbc|Rar!|\x28\xb5\x2f\xfd|.{257}ustar"
    rb"|SQLite|\x93NUMPY|\x89HDF|PAR1|\x80[\x02-\x05]|\x7fELF|MZ|\xcf\xfa\xed\xfe|\xfe\xff"
    rb"|\xff\xfe(.\0){2}"
)
_BINARY_BYTE_PATTERN = re.compile(rb"[\0-\x08\x0e-\x19]")
_TEXT_AUDIO_HEADERS = (b"#!AMR", b"NIST_1A", b"PVF1\n")
_HEAD_BYTES = 2048


class AudioFileListing(NamedTuple):
    """The result of `find_audio_files`.

    Attributes:
        recordings: The audio and video files, and the directories in `directory_errors`.
        non_media_count: The number of files that are not audio or video.
        hidden_count: The number of files and directories skipped for a leading dot in the name.
        directory_errors: The error message for each directory that cannot be listed.
    """

    recordings: list[Path]
    non_media_count: int
    hidden_count: int
    directory_errors: dict[Path, str]


def find_audio_files(directory: str | Path, *, strict: bool = True) -> AudioFileListing:
    """List every audio or video file under `directory` in sorted order, even if undecodable.

    Symlinks are followed, except to an ancestor directory of the link.

    Raises:
        AudioError: If `strict` is true and a directory cannot be listed.
    """
    recordings, non_media_count, hidden_count, directory_errors = [], 0, 0, {}
    ancestors = frozenset(Path(os.path.realpath(directory)).parents)
    for path, error_text in _walk_directory(Path(directory), ancestors):
        if error_text:
            directory_errors[path] = f"{path}: cannot list this directory ({error_text})"
            if strict:
                raise AudioError(directory_errors[path])
            recordings.append(path)
        elif path.name.startswith("."):
            hidden_count += 1
        elif _is_media_file(path):
            recordings.append(path)
        else:
            non_media_count += 1
    return AudioFileListing(recordings, non_media_count, hidden_count, directory_errors)


def format_skipped_counts(non_media_count: int, hidden_count: int) -> str:
    """Return a message with the counts of an `AudioFileListing`, or "" if both are 0."""
    categories = (
        (non_media_count, "file that is not audio or video", "files that are not audio or video"),
        (hidden_count, "hidden file or directory", "hidden files or directories"),
    )
    phrases = [
        f"{count:,} {singular if count == 1 else plural}"
        for count, singular, plural in categories
        if count
    ]
    return f"skipped {', and '.join(phrases)}" if phrases else ""


def _walk_directory(directory: Path, ancestors: frozenset[Path]) -> Iterator[tuple[Path, str]]:
    """Yield `(path, "")` for files and hidden directories, and `(path, error)` for failures."""
    real_path = Path(os.path.realpath(directory))
    if real_path in ancestors:
        return
    try:
        with os.scandir(directory) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        yield directory, str(error.strerror)
        return
    for entry in entries:
        path = directory / entry.name
        # DirEntry.is_dir raises on a symlink to itself, and isdir costs a system call.
        is_directory = os.path.isdir(path) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
        if is_directory and not entry.name.startswith("."):
            yield from _walk_directory(path, ancestors | {real_path})
        else:
            yield path, ""


def _is_media_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    has_media_suffix = suffix in MEDIA_SUFFIXES
    if has_media_suffix and suffix not in _TYPESCRIPT_SUFFIXES:
        return True
    try:
        if not path.is_file():
            return has_media_suffix
        with path.open("rb", buffering=0) as file:
            head = file.read(_HEAD_BYTES)
            if not _BINARY_BYTE_PATTERN.search(head) and not head.startswith(_TEXT_AUDIO_HEADERS):
                return has_media_suffix and not head
            if re.match(_NON_MEDIA_MAGIC_PATTERN, head) and not has_media_suffix:
                return False
            if has_media_suffix or re.match(_MEDIA_MAGIC_PATTERN, head):
                return True
            view = ByteView.from_descriptor(file.fileno())
            bitstream = Bitstream(path, find_audio_start(view), view.size)
    except OSError:
        return True  # The type is unknown. Listing the file gets its read error reported.
    from earmark.audio.backends.ffmpeg.backend import has_decodable_audio

    return has_decodable_audio(bitstream)
