size: 1
image: memcached:1.6-alpine
cache_megabytes: 64
