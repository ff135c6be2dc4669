# Event detection in long, out-of-domain audio. `earmark train --positive` runs this protocol.
task: detection
metric: eer
pooling: peak
report: event-detection.yaml

# An experiment may override any of these. `$name` below is replaced by its value.
settings:
  pretrained: [yamnet]
  folds: 5
  # The rest is for the systems that score chunks of 10 s, as in sound-detection.
  rate: 11025
  mfcc: {window_ms: 25, coefficients: 13}
  features: [TD]
  mixtures: [128]
  working_mixtures: 64

# Each scores short frames, and is trained for every label in `positive`. `$frame_feature` is
# `yamnet-dense` if the first of `pretrained` is `yamnet`, and `cepstra` if there is none.
# With an ONNX or TFLite file, it is the concatenation of all models but Whisper.
detectors:
  recommended: {system: recommended, variant: default, feature: $frame_feature}
  clips-alone: {variant: no-background, feature: $frame_feature, background: false,
                needs: background}
  unmixed: {variant: unmixed, feature: $frame_feature, background: false, mixed: false}
  whole-files: {variant: whole-files, feature: $frame_feature, whole_files: true}
  cepstral: {variant: no-background, feature: cepstra, background: false, needs: pretrained}
  # The recipe of release 0.2.0: patches of about a second, and each row as an isolated clip.
  patches: {variant: patches, feature: $first_pretrained, recordings: false, fixed_extents: false,
            needs: pretrained}

# The chunk-level baselines, which are trained only if there is one target.
systems:
  td: &paper {system: gmm, feature: TD, mixtures: $largest_mixtures, shrink: true}
  cms: {<<: *paper, feature: CMS.TD}
  cmvn: {<<: *paper, feature: CMVN.TD}
  ntd: {<<: *paper, feature: NTD}
  svm:
    {system: svm, feature: "MSDC13,2,4,2+c0", mixtures: $working_mixtures, mute: 30, shrink: true,
     centred: true, balanced: true, training: noise+channel, variant: centred+noise+channel}
  gmms:
    {system: gmm, feature: [TD, CMVN.TD], mixtures: $working_mixtures, mute: 30, shrink: true,
     training: noise+channel, variant: noise+channel+mute30}
baseline: {set: paper-td}

# A system is calibrated before it scans, so each of the paper's is a fusion with one member.
combinations:
  paper-td: {system: fusion, variant: paper-TD, headline: true, candidates: [[td]]}
  paper-cms: {system: fusion, variant: paper-CMS.TD, headline: true, candidates: [[cms]]}
  paper-cmvn: {system: fusion, variant: paper-CMVN.TD, headline: true, candidates: [[cmvn]]}
  paper-ntd: {system: fusion, variant: paper-NTD, headline: true, candidates: [[ntd]]}
  pieces: {system: fusion, variant: pieces, headline: true, candidates: [[svm], [svm, gmms]]}

ablation:
  - {text: Cepstral frames of mixed clips instead of 10 s chunks, better: {set: cepstral},
     worse: {set: pieces}, conditions: &conditions [soundtrack-scan]}
  - {text: A pretrained model instead of those cepstra, better: {set: clips-alone},
     worse: {set: cepstral}, conditions: *conditions}
  - {text: Dense embeddings instead of patches, better: {set: recommended}, worse: {set: patches},
     conditions: *conditions}
  - {text: Mixing the clips into other audio, better: {set: clips-alone}, worse: {set: unmixed},
     conditions: *conditions}
  - {text: Background audio, better: {set: recommended}, worse: {set: clips-alone},
     conditions: *conditions}
  - {text: Clip labels instead of weak labels, better: {set: clips-alone},
     worse: {set: whole-files}, conditions: *conditions}
