# Snakemake loads this profile automatically from beside the Snakefile.
cores: all
rerun-incomplete: true # after a kill, the same command resumes
scheduler: greedy # solving an integer program between short jobs costs more than it saves
quiet: [rules, host, reason]
