import os

from earmark.corpus.manifest import (
    compute_manifest_signature,
)


def test_compute_manifest_signature_changes_with_manifest_and_listed_files(tmp_path):
    manifest, audio_path = tmp_path / "m.csv", tmp_path / "a.wav"
    signatures = [compute_manifest_signature(manifest)]
    for text in ("no header", "path,gender\na.wav,\n"):
        manifest.write_text(text)
        signatures.append(compute_manifest_signature(manifest))
    audio_path.write_bytes(b"one")
    signatures.append(compute_manifest_signature(manifest))
    assert compute_manifest_signature(manifest) == signatures[-1]

    original_stat = audio_path.stat()
    while audio_path.stat().st_ctime_ns == original_stat.st_ctime_ns:
        audio_path.write_bytes(b"two")
        os.utime(audio_path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    signatures.append(compute_manifest_signature(manifest))
    assert len(set(signatures)) == 5
