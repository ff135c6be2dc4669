"""Record the outputs of `transformers` for test_whisper.py. Needs the `benchmark` extra.

PYTHONPATH=tests python tests/pretrained/record_transformers.py
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from tiny_whisper import (
    LEVELS,
    REFERENCE_PATH,
    SAMPLE_COUNTS,
    SAMPLE_RATE,
    make_chirp,
    write_tiny_whisper,
)
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

from earmark.features.pretrained.whisper.weights import locate_model

# The small model's config omits these, since earmark reads them from the weights' shapes.
CONFIG_SIZES = {
    "vocab_size": 40,
    "max_target_positions": 8,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
}


def load_reference_model(directory, **settings):
    model, loading_info = WhisperForConditionalGeneration.from_pretrained(
        directory, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **settings
    )
    assert not any(loading_info.values()), loading_info
    return model.eval()


def compute_spectrogram(samples, band_count):
    extractor = WhisperFeatureExtractor(feature_size=band_count)
    inputs = extractor(samples, sampling_rate=SAMPLE_RATE, padding="longest", return_tensors="pt")
    return inputs.input_features


def run_first_decoder_step(model, samples):
    """Return the decoder's state and its logits at the start token."""
    features, encoder = compute_spectrogram(samples, model.config.num_mel_bins), model.model.encoder
    # The encoder requires two frames per position, so its position table is truncated.
    positions, frame_count = encoder.embed_positions, features.shape[-1]
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(
        positions.weight[: (frame_count + 1) // 2]
    )
    vars(encoder.config)["max_source_positions"] = frame_count / 2
    start_token = torch.tensor([[model.config.decoder_start_token_id]])
    output = model(features, decoder_input_ids=start_token, output_hidden_states=True)
    encoder.embed_positions = positions
    return output.decoder_hidden_states[-1][0, 0], output.logits[0, 0]


def iter_reference_outputs(temporary_directory):
    for level in LEVELS:
        yield (
            f"spectrogram-{level}",
            compute_spectrogram(level * make_chirp(9000), 80)[0, :, [0, 35, -1]],
        )
    for band_count, dtype in ((80, "float32"), (128, "float16")):
        directory = write_tiny_whisper(
            temporary_directory / dtype, band_count=band_count, dtype=dtype
        )
        model = load_reference_model(
            directory, pad_token_id=0, bos_token_id=0, eos_token_id=0, **CONFIG_SIZES
        )
        for sample_count in SAMPLE_COUNTS:
            yield (
                f"random-{band_count}-{dtype}-{sample_count}",
                run_first_decoder_step(model, make_chirp(sample_count))[0],
            )
    model = load_reference_model(locate_model("openai/whisper-tiny"))
    state, logits = run_first_decoder_step(model, make_chirp(40319))
    yield "whisper-tiny", state
    yield "whisper-tiny-languages", logits[sorted(model.generation_config.lang_to_id.values())]


if __name__ == "__main__":
    lines = [f"# transformers {transformers.__version__}, torch {torch.__version__}"]
    with TemporaryDirectory() as temporary_directory, torch.inference_mode():
        for name, values in iter_reference_outputs(Path(temporary_directory)):
            lines.append(" ".join([name, *(f"{value:.6f}" for value in values.flatten())]))
    REFERENCE_PATH.write_text("\n".join(lines) + "\n")
