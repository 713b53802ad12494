- id: clusterfit-check
  name: clusterfit check
  description: Says why a job will not run on a cluster. Give the stack as the first of `args`.
  entry: clusterfit check
  language: python
  files: (?i)\.(ya?ml|json|sbatch|slurm)([-._](template|tmpl|tpl|envsubst|in))?$
  # One call gets all the files, since one may define the queue or the claim that another uses.
  require_serial: true
