#include "device/gpu/card.hpp"

#include <map>

Card& Card::numbered(int number) {
  static std::mutex turn;
  static auto& cards = *new std::map<std::pair<const Driver*, int>, Card*>;
  const Driver& driver = Driver::of_process();
  const std::lock_guard lock(turn);
  Card*& card = cards[{&driver, number}];
  if (!card) card = new Card(driver, number);
  return *card;
}

Card::Card(const Driver& driver, int number)
    : driver_(driver), number_(number), handle_(driver.handle_of(number)) {}

Card::Visit::Visit(const Card& card) : card_(card) {
  card.driver_.check(card.driver_.current(&callers_card_));
  if (callers_card_ != card.handle_) card.driver_.check(card.driver_.use(card.handle_));
}

Card::Visit::~Visit() {
  if (callers_card_ != card_.handle_) card_.driver_.use(callers_card_);
}

u64 Card::known(const std::string& key) {
  const std::lock_guard lock(looking_);
  return kernels_[key];
}

void Card::load(const Kernel& kernel, const CompiledKernel& compiled) {
  u64 module, handle;
  driver_.check(driver_.load(&module, compiled.code.data()));
  driver_.check(driver_.find_kernel(&handle, module, compiled.symbol.c_str()));
  const std::lock_guard lock(looking_);
  kernels_[kernel.key()] = handle;
}

u64 Card::kernel(const Kernel& kernel) {
  const std::string key = kernel.key();
  if (const u64 handle = known(key)) return handle;
  const std::lock_guard lock(loading_);
  if (const u64 handle = known(key)) return handle;
  if (!cache_) cache_.emplace(driver_.target_of(number_));
  if (const auto cached = cache_->find(kernel)) {
    load(kernel, *cached);
    return known(key);
  }
  // Cores that would idle meanwhile compile what the call is likely to need next.
  const size_t spare = 2 * greater(KernelCache::compiling_threads() - 2, 0);
  Kernels missing;
  for (const Kernel& other : kernels_around(kernel, spare))
    if (!known(other.key())) missing.push_back(other);
  const std::vector<CompiledKernel> compiled = cache_->fill(missing);
  for (size_t i = 0; i < missing.size(); ++i) load(missing[i], compiled[i]);
  return known(key);
}
