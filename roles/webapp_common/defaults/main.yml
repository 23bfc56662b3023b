postgres_image: postgres:16

# How long a backup's or restore's Job may take.
timeout_seconds: 3600
