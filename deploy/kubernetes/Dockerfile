# From the top of the checkout: docker build -f deploy/kubernetes/Dockerfile -t NAME .
FROM debian:12 AS build
WORKDIR /source
COPY deploy/install-packages deploy/
RUN deploy/install-packages build image
COPY . .
RUN make -j"$(nproc)" B=/build image-root

FROM scratch
COPY --from=build /build/stage/image /
ENV PATH=/usr/bin
ENTRYPOINT ["portcullis"]
