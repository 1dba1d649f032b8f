FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package mizzen && strip target/release/mizzen

# glibc, libgcc and the public roots that fetches of token keys need, with no shell.
FROM gcr.io/distroless/cc-debian12
COPY --from=build /source/target/release/mizzen /usr/local/bin/mizzen
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
# istiod's default paths, such as etc/cacerts, start here.
WORKDIR /
ENTRYPOINT ["/usr/local/bin/mizzen"]
