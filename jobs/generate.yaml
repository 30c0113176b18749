# Have a trained run write every procedure of a corpus. Its steps need photos, and no text.
job: generate
