// The operations with which a stage turns the tiles of a batch into its tasks.
#pragma once

#include <vector>

// Pointers to the items that are wanted.
template <class Item, class Wanted>
std::vector<Item*> those(std::vector<Item>& items, Wanted wanted) {
  std::vector<Item*> chosen;
  for (Item& item : items)
    if (wanted(item)) chosen.push_back(&item);
  return chosen;
}

template <class Item>
std::vector<Item> part_of(const std::vector<Item>& items, std::size_t first, std::size_t end) {
  return {items.begin() + first, items.begin() + end};
}

// What `make` gives for each item.
template <class Item, class Make>
auto each(const std::vector<Item>& items, Make make) {
  std::vector<decltype(make(items[0]))> made;
  made.reserve(items.size());
  for (const Item& item : items) made.push_back(make(item));
  return made;
}
