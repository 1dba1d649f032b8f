//! What is kept for each row of a table.

use slab::Slab;

/// Stands for a key in all bookkeeping. A removed key keeps its row until the commit is over.
pub(crate) type Row = u32;

/// Numbers that are packed into one word lie below this. From here on, the word says where several are.
pub(crate) const SEVERAL: u32 = 1 << 31;

const PAGE: usize = 256;

/// A value for each row. Unlike a `Vec`, it has at most a page to spare, is never copied whole, and
/// holds nothing for a stretch of rows that were never written.
pub(crate) struct Column<T> {
    pages: Vec<Vec<T>>,
}

impl<T> Default for Column<T> {
    fn default() -> Self {
        Self { pages: Vec::new() }
    }
}

impl<T: Default> Column<T> {
    pub(crate) fn get(&self, row: Row) -> Option<&T> {
        self.pages.get(row as usize / PAGE)?.get(row as usize % PAGE)
    }

    pub(crate) fn slot(&mut self, row: Row) -> &mut T {
        at(at(&mut self.pages, row as usize / PAGE), row as usize % PAGE)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Row, &T)> {
        let pages = (0..).step_by(PAGE).zip(&self.pages);
        pages.flat_map(|(first, page): (Row, _)| (first..).zip(page))
    }
}

/// The item at `position`, in a list that grows to have one.
pub(crate) fn at<T: Default>(list: &mut Vec<T>, position: usize) -> &mut T {
    if list.len() <= position {
        list.reserve_exact((position + 1).next_power_of_two() - list.len());
        list.resize_with(position + 1, T::default);
    }
    &mut list[position]
}

/// A list of numbers for each row. Most have at most one, and take four bytes.
#[derive(Default)]
pub(crate) struct Lists {
    slots: Column<Slot>,
    long: Slab<Box<[u32]>>,
}

struct Slot(u32);

const EMPTY: u32 = u32::MAX;

impl Default for Slot {
    fn default() -> Self {
        Self(EMPTY)
    }
}

impl Lists {
    pub(crate) fn get(&self, row: Row) -> &[u32] {
        match self.slots.get(row) {
            None | Some(Slot(EMPTY)) => &[],
            Some(Slot(only @ ..SEVERAL)) => std::slice::from_ref(only),
            Some(Slot(several)) => &self.long[(several - SEVERAL) as usize],
        }
    }

    pub(crate) fn set(&mut self, row: Row, numbers: &[u32]) {
        if self.get(row) == numbers {
            return;
        }
        let Slot(slot) = self.slots.slot(row);
        if (SEVERAL..EMPTY).contains(slot) {
            self.long.remove((*slot - SEVERAL) as usize);
        }
        *slot = match numbers {
            [] => EMPTY,
            [only] => *only,
            _ => SEVERAL + self.long.insert(numbers.into()) as u32,
        };
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn lists_keep_what_was_last_set_in_any_page() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut lists, mut model) = (Lists::default(), BTreeMap::new());
        for _ in 0..2000 {
            let row = random.u32(..8) * 200 + random.u32(..3);
            let numbers = Vec::from_iter((0..random.u8(..4)).map(|_| random.u32(..SEVERAL)));
            lists.set(row, &numbers);
            model.insert(row, numbers);
            assert!(model.iter().all(|(&row, numbers)| lists.get(row) == &numbers[..]));
        }
        assert_eq!(lists.long.len(), model.values().filter(|numbers| numbers.len() > 1).count());
        let filled = lists.slots.iter().filter(|(_, slot)| slot.0 != EMPTY).map(|(row, _)| row);
        assert!(filled.eq(model.iter().filter(|(_, it)| !it.is_empty()).map(|(&row, _)| row)));
    }
}
