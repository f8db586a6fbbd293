// The outer layer of a .spx file, which docs/runtime.md describes.
#pragma once

#include <string_view>

#include "snapshot.h"

namespace sporec {

class Container : public Snapshot {
 public:
  // Refuses a file that is foreign, newer, truncated or damaged.
  explicit Container(Descriptor file);

  std::string_view metadata() const { return metadata_; }
  std::string_view blobs() const { return blobs_; }

 private:
  std::string_view metadata_, blobs_;
};

}  // namespace sporec
