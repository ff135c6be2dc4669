# Every file that one rule passes to another. Search for a name to find the rule that writes it.

# What users read: docs/outputs.md.
METRICS = top("metrics.csv")
PAGE = top("report.html")
CLAIMS = multiext(top("tables/claims"), ".csv", ".md", ".tex")
PROVENANCE = top("provenance.json")
TABLES = top("tables/{experiment}")
FIGURES = top("figures/{experiment}")
CLIP_SCORES = top("scores/{experiment}.csv")
CLIP_TABLE = top("inventory/{experiment}.csv")
MODEL = top("models/{experiment}.npz")
NAMED_MODEL = top("models/{experiment}/{name}.npz")
PUBLISHED = "results/published"

# The corpus.
DOWNLOAD_RECORD = top("downloads/{corpus}.json")
CORPUS_DIRECTORY = top("corpora/{experiment}/{role}")
MANIFEST = top("corpora/{experiment}/{role}/manifest.csv")
MANIFEST_RECORD = make_work_path("manifests/{role}.json")
LISTING = make_work_path("inventory.jsonl")
SUMMARY = make_work_path("inventory.json")
TRAINING_SOURCES = make_work_path("training-sources.msgpack")
VALIDATION_MARKER = top("work/.checked")
FOLDS = make_work_path("folds.npz")
AUDIO = make_work_path("audio/{shard}.rows")
NOISE_AUDIO = fill_wildcards(AUDIO, shard="noise")
SOUNDTRACK_DIRECTORY = top("corpora/{experiment}/soundtracks-{method}")
SOUNDTRACK_LISTING = make_work_path("composed/{method}.jsonl")

# Feature vectors.
CEPSTRA = make_work_path("cepstra/{coefficients}/{condition}/{shard}.rows")
WEIGHTS = make_work_path("weights/{feature}.json")
FEATURES = make_work_path("features/{source}/{feature}/{condition}/{shard}.rows")

# Systems and their scores. `system` and `name` are values of the column `name` in metrics.csv.
UBM = make_work_path("ubms/{ubm}.npz")
TRAINED_SYSTEM = make_work_path("trained/{system}.npz")
SCORES = make_work_path("scores/{system}/{condition}.npz")
CROSS_VALIDATION_SCORES = make_work_path("cross-validated/{system}/{scheme}.npz")
ALPHA_SEARCH = make_work_path("alpha.json")
FUSIONS = make_work_path("fusions/{name}.json")
WINDOW_SCORES = make_work_path("scanned/{name}/{shard}.npz")
RECORDING_WINDOW_SCORES = make_work_path("scanned-recordings/{name}.npz")
REFITTED_CLASSIFIER = make_work_path("refitted/{name}.npz")
EXPORT_RECORD = make_work_path("exported.json")

# Event detectors.
FRAMES = make_work_path("frames/{feature}/{role}/{shard}.rows")
EXCERPTS = make_work_path("excerpts/{sample_rate}.rows")
EXAMPLES = make_work_path("scenes/{feature}/{beds}/{label}.npz")
DETECTORS = make_work_path("detectors/{name}.npz")
DETECTOR_SCORES = make_work_path("tried/{name}.npz")
REFITTED_DETECTORS = make_work_path("refitted-detectors/{name}.npz")

# One experiment's measurements.
MEASUREMENTS = make_work_path("results/measurements.msgpack")  # of one seed
EXPERIMENT_METRICS = make_work_path("results/metrics.csv")
COMPARISONS = make_work_path("results/comparisons.csv")
CURVES = make_work_path("results/curves.csv")
COSTS = make_work_path("costs.csv")
RESULTS = {
    "metrics": EXPERIMENT_METRICS,
    "comparisons": COMPARISONS,
    "curves": CURVES,
    "scores": CLIP_SCORES,
    "inventory": CLIP_TABLE,
}


def resolve_path(pattern, wildcards):
    """Format `pattern`. A run with a further seed shares the first run's seed-independent files."""
    values = {**wildcards}
    if (
        pattern in (LISTING, SUMMARY, TRAINING_SOURCES, AUDIO, NOISE_AUDIO, WEIGHTS)
        or (pattern in (CEPSTRA, FEATURES) and values["condition"] == "clean")
        or (pattern == FRAMES and values["role"] != "soundtracks")
    ):
        values["experiment"] = STUDY.runs[values["experiment"]].settings.name
    return pattern.format(**values)


wildcard_constraints:
    **dict.fromkeys(("name", "system", "ubm", "feature", "condition", "corpus"), "[^/]+"),
    **dict.fromkeys(("label", "coefficients", "shard", "sample_rate"), r"\d+"),
    experiment="|".join(map(re.escape, STUDY.runs)),
    role="clips|annotations|recordings|soundtracks|noise|background|beds",
    beds="clips|background|files",
    scheme="inner|random|unseen",
