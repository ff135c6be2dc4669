# The demo study. Its audio is synthetic: it needs no download, and its results do not apply to real
# recordings.
study: demo
experiments:
  - name: sounds
    protocol: sound-detection
    manifest: {generated: sounds, groups: 15, clips_per_group: 10}
    positive: breath
    soundtracks: {composed: 10, seconds: 40}
    noise: {generated: noise, groups: 4, clips_per_group: 1, seconds: 20}
    mixtures: [8]
    folds: 3

  - name: vocals
    protocol: vocal-detection
    manifest: {generated: vocals, groups: 12, clips_per_group: 12}
    mixtures: [8, 16, 32]
    working_mixtures: 16
    folds: 3

  - name: language
    protocol: language-id
    manifest: {generated: language, groups: 6, clips_per_group: 7}
    mixtures: [8, 16, 32]
    working_mixtures: 16
    folds: 3
