- id: reschema-check
  name: reschema check
  description: Stops a commit whose Avro schemas break those of the last commit. reschema must be on the PATH.
  language: system
  entry: reschema check
  args: [src/main/avro, --against, "git:HEAD"]
  # The whole tree is checked, as a change to one file can break another. A deleted file would match no pattern.
  pass_filenames: false
  always_run: true
