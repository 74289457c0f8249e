# From the repository's root: docker build -f docker/Dockerfile -t reschema .
FROM rust:1-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends cmake
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p reschema --features msk-iam,vendored-openssl

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/reschema /usr/local/bin/reschema
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/reschema"]
CMD ["run", "-c", "/etc/reschema/job.properties"]
