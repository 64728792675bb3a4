"""Run directories, on a local disk or on S3, and the files in them."""
