// conda-forge's RocksDB calls an overload that the crate's copy of Snappy has only inline.
#include <cstddef>

namespace snappy {
class Source;
class Sink;
struct CompressionOptions {
    int level = 1;
};

size_t Compress(Source*, Sink*, CompressionOptions);
size_t Compress(Source* source, Sink* sink) { return Compress(source, sink, {}); }
}
