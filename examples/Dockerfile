# An image in which switchback judges a checkout. Build it from the top of switchback's repository:
#
#   docker build --file examples/Dockerfile --tag switchback .
#   docker run --rm --volume "$PWD:/project" --user "$(id -u)" \
#       --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined \
#       switchback verify
FROM rust:1.95-bookworm AS build
COPY . /source
RUN cargo install --locked --path /source/crates/switchback --root /usr/local

FROM debian:bookworm-slim
# Add what your tests need, such as postgresql.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates git python3 python3-pytest \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /usr/local/bin/switchback /usr/local/bin/
# The sandbox cannot keep its builds on the image's own file system, which is an overlay.
RUN install --directory --mode 1777 /var/cache/switchback
VOLUME /var/cache/switchback
ENV SWITCHBACK_HOME=/var/cache/switchback
WORKDIR /project
ENTRYPOINT ["switchback"]
