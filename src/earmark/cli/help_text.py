"""The text of `--help`: a summary line, details, and examples after `$`."""

EARMARK = """
    Detect sounds in noise, find vocals in music and identify their language.

    Results are written to standard output, and messages to standard error. The exit status is 1
    if some files could not be read, and 2 if the arguments or the input are invalid.

    $ earmark index archive/ -o archive.index
    $ earmark annotate archive.index owl.wav -o owl.npz
    $ earmark import folders recordings/ -o clips.csv
    $ earmark train clips.csv --positive cough -o cough.npz
    $ earmark predict cough.npz new-clips/
    $ earmark scan cough.npz film.mp4
    $ earmark run
"""
INDEX = """
    Store the embeddings of an archive, for `search`, `annotate` and fast repeated scans.

    Run it again to resume, to add what is new or changed, and to drop what is gone.

    $ earmark index archive/ -o archive.index
    $ earmark index bats/ --frequency-range 20000-80000 -o bats.index
    $ earmark index archive/ --shard 3/8 -o part3.index
"""
SEARCH = """
    Find the events in an index that resemble one or more examples, best first.

    An example is a recording of the sound, or a manifest of intervals or of verdicts.

    $ earmark search archive.index owl.wav -o hits.csv
    $ earmark search archive.index owl.wav verdicts.csv --top 500
    $ earmark search part*.index calls.csv --positive owl --format raven -o labels/
"""
ANNOTATE = """
    Turn an example into a detector, by marking batches of hits right or wrong in a browser.

    Each verdict is saved at once, and the same command continues. Finish writes the model.

    $ earmark annotate archive.index owl.wav -o owl.npz
    $ earmark annotate archive.index calls.csv --positive owl -o owl.npz --no-browser --port 8000
"""
IMPORT = """
    Write a manifest from directories of recordings, label files or a public corpus.

    folders   one directory per class. Its subdirectories are groups, such as speakers or
              artists, and no group is used for both training and testing
    table     any CSV, TSV or xlsx table, such as those of ESC-50, UrbanSound8K and DCASE, a
              Label Studio export, or a directory with a table for each recording
    audacity, raven, srt, vtt, rttm, textgrid
              a label file, or a directory of them, each named after its recording
    common-voice, fleurs, musan, jamendolyrics
              the directory of the corpus, as published

    $ earmark import folders recordings/ -o clips.csv
    $ earmark import audacity labels.txt --audio interview.wav
    $ earmark import raven tables/ --audio recordings/ --label Species
    $ earmark import srt subtitles/ --audio films/
    $ earmark import table esc50.csv --path filename --label category --group src_file
    $ earmark import table events.tsv --path 1 --start 2 --end 3 --label 4
    $ earmark import common-voice cv-corpus/ --max-per-class 2000
    $ earmark import musan musan/ --clip-seconds 10 --max-clips 6 -o music.csv
"""
TRAIN = """
    Train a model on a manifest, and measure its error on held-out groups.

    With --positive the model detects that label, and with the labels vocal and instrumental it
    detects vocals. Otherwise it classifies languages or other classes. Run it again to resume.

    $ earmark train clips.csv --positive cough -o cough.npz
    $ earmark train clips.csv verdicts.csv --positive cough --background uploads/ -o better.npz
    $ earmark train songs.csv --label language -o language.npz
    $ earmark train clips.csv --mixtures 16 --folds 3 --no-pretrained -o quick.npz
"""
PREDICT = """
    Predict a label and calibrated probabilities for each file.

    The label is "no decision" for silence and for very short files, and "unknown" for a language
    that the model was not trained on. An unreadable file has a row with the error.

    $ earmark predict cough.npz clip.wav more-clips/
    $ earmark predict language.npz --vocals vocals.npz songs/ --format jsonl
    $ earmark predict cough.npz --files-from list.txt --shard 3/8 -o part3.csv --resume
"""
SCAN = """
    Find the time ranges of a sound or a language in long recordings.

    It scores overlapping windows, and writes ranges in seconds. A detector's score is a
    log-likelihood ratio. A file without detections has no row, except with --summary.

    $ earmark scan cough.npz film.mp4 --timeline film.png
    $ earmark scan cough.npz uploads/ --summary --false-alarm-rate 0.01
    $ earmark scan pets.npz garden.wav --threshold dog=1,cat=3
    $ earmark scan cough.npz film.mp4 -o film.srt
    $ earmark scan cough.npz archive.index --format audacity -o labels/
    $ earmark scan language.npz --vocals vocals.npz concert.mkv
    $ ffmpeg -loglevel error -i SOURCE -f wav - | earmark scan cough.npz -
"""
REVIEW = """
    Write an HTML page for playing a scan's detections and marking them right or wrong.

    The page works offline, and contains excerpts of your audio. It saves the verdicts as a
    manifest for training.

    $ earmark scan cough.npz uploads/ -o hits.csv
    $ earmark review hits.csv -o review.html
    $ earmark review hits.csv --top 50 -o first-50.html
"""
EXTRACT = """
    Save each hit of a scan or a search as a WAV file, with a manifest of the clips.

    $ earmark extract hits.csv -o clips/
    $ earmark extract hits.csv --top 20 --padding 0.5 -o best/
"""
EVALUATE = """
    Measure a saved model on labelled clips, with 95% confidence intervals.

    Use clips and groups that the model was not trained on.

    $ earmark evaluate cough.npz new-clips.csv
    $ earmark evaluate language.npz songs.csv --label language --split dev
"""
COMPARE = """
    Compare the errors of two studies on the clips that they share.

    For each system in both, it writes the difference in error, with a paired 95% interval.

    $ earmark compare results/before results/after
    $ earmark compare cough.npz.work better.npz.work
"""
INFO = """
    Show a model's classes, held-out metrics and provenance.

    $ earmark info cough.npz
    $ earmark info cough.npz --format json
"""
INIT = """
    Write a short config for `earmark run`.

    $ earmark init clips.csv --positive cough
    $ earmark init songs.csv --label language --no-pretrained
"""
RUN = """
    Run the whole workflow in this directory: every system, table and figure, and the report.

    It uses earmark.yaml, or else the synthetic demo, on all cores. Every option is passed to
    Snakemake. --configfile also accepts the name of a packaged study: demo or open.

    $ earmark run
    $ earmark run --dry-run
    $ earmark run --configfile open --cores 8
"""
