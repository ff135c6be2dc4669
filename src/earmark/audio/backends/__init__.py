"""The decoding libraries behind `earmark.audio.reader.AudioReader`."""
