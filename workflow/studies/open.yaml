# Public recordings that substitute for the papers' private corpora. See docs/corpora.md.
study: open
data: data
experiments:
  - name: sounds
    protocol: sound-detection
    manifest: {public: sounds}
    positive: breath-cough
    soundtracks: {composed: 40, seconds: 120}
    noise: {public: blanket}
    pretrained: [yamnet]
    seeds: 5
    repeated: [paper]
    subsets: [{column: source, value: coswara}]
    notes:
      - >-
        Breathing and coughing are a harmless proxy with a similar rhythm. A model trained on them
        does not detect pornography.
      - >-
        Many negatives come from other corpora than the positives, which a system can exploit, so
        the Coswara clips are also evaluated separately.

  - &out-of-domain
    name: cough
    protocol: event-detection
    manifest: {public: cough}
    positive: cough
    background: {public: background}
    soundtracks: {composed: 110, seconds: 60, over: {public: beds}}
    notes:
      - &mixing >-
        Events of up to 3 s are mixed at 0 to 10 dB into songs, music, speech and ambience that
        share no source with the clips or the background. Each of those recordings is used once with
        events and once without.
      - &audioset YAMNet was trained on AudioSet, which has a class for this sound.
      - The detectors are trained on Coswara's coughs, and tested on those of covid19-cough.

  - &esc-10-event
    <<: *out-of-domain
    name: dog
    manifest: {public: dog}
    positive: dog
    soundtracks: {composed: 22, seconds: 60, over: {public: beds}}
    notes: [*mixing, *audioset, "The clips are ESC-10's, in its five folds."]
  - {<<: *esc-10-event, name: rooster, manifest: {public: rooster}, positive: rooster}
  - {<<: *esc-10-event, name: sneeze, manifest: {public: sneeze}, positive: sneeze}

  - name: cough-segmentation
    protocol: event-detection
    manifest: {public: cough-segmentation}
    positive: cough
    notes:
      - A detector of coughs is no medical device.
      - The split is the publisher's. It names no speakers, so each file is its own group.
      - *audioset

  - name: wheeze
    protocol: event-detection
    manifest: {public: wheeze}
    positive: wheeze
    labeled_time_only: true
    notes:
      - A detector of wheezes is no medical device.
      - The test patients are the publisher's. Not every breath is marked in the annotations.

  - name: esc-10
    protocol: classification
    manifest: {public: esc-10}
    pretrained: [yamnet, openai/whisper-tiny]
    notes:
      - The folds are ESC-10's own, except for one clip that duplicates a clip in another fold.
      - YAMNet was trained on AudioSet, which has a class for each of these sounds.

  - name: vocals
    protocol: vocal-detection
    manifest: {public: vocals}
    folds: 3
    pretrained: [openai/whisper-tiny, openai/whisper-base]
    notes:
      - Labels come from lyric timings. A clip without lyrics may still contain backing vocals.

  - name: sung-language
    protocol: language-id
    manifest: {public: sung-language}
    folds: 3
    sdc_sweep: []
    pretrained: &whisper [openai/whisper-tiny, openai/whisper-base, openai/whisper-small]
    notes:
      - All English songs come from one collection, and the other languages from another.
      - With 14 artists, one artist is 4 to 9 points of error.
      - The sweep of twelve SDC settings runs on spoken-language only, at 256 mixtures.

  - name: spoken-language
    protocol: language-id
    manifest: {public: spoken-language}
    folds: 3
    pretrained: *whisper
    notes:
      - These are read sentences, not songs. Punjabi substitutes for the paper's Bengali.
      - The sweep of twelve SDC settings runs at 256 mixtures, where the paper used 2,048.
