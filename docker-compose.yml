# The servers of the integration tests, for people with Docker.
# integration/README.md shows how to point the tests at them.
services:
  s3:
    # A maintained fork of MinIO, whose own images are withdrawn.
    image: pgsty/silo:RELEASE.2026-09-03T13-18-01Z
    command: server /data
    environment:
      MINIO_ROOT_USER: hyperslab
      MINIO_ROOT_PASSWORD: hyperslab-test-only
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    ports:
      - 127.0.0.1:9000:9000

  http:
    image: nginx:1.28-alpine
    volumes:
      - ${HYPERSLAB_TEST_HTTP_DIR:-./integration/.work/www}:/usr/share/nginx/html:ro
    ports:
      - 127.0.0.1:8080:80

  azure:
    # Azurite, from the same package that the tests install.
    image: node:22-alpine
    command: >-
      npx --yes --ignore-scripts --package azurite@3.37.0
      azurite-blob --blobHost 0.0.0.0 --inMemoryPersistence --disableTelemetry
    environment:
      AZURITE_ACCOUNTS: hyperslab:aHlwZXJzbGFiLXRlc3Qtb25seQ==
    ports:
      - 127.0.0.1:10000:10000
