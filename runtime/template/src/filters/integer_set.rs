//! A set of integers that iterates in CPython's order, by laying out its hash table the same way.

/// CPython's constants: the smallest table, the run of neighbours tried before jumping, the bits of the hash used up by
/// each jump, the prime of its integer hash, and the size from which a table doubles instead of growing fourfold.
const MIN_SLOTS: usize = 8;
const NEIGHBOURS: usize = 9;
const JUMP_SHIFT: u32 = 5;
const HASH_MODULUS: i64 = (1 << 61) - 1;
const LARGE: usize = 50_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    Empty,
    Removed,
    Full(i64),
}

#[derive(Clone)]
pub(super) struct IntegerSet {
    slots: Vec<Slot>,
    len: usize,
    /// The slots that are not empty, removed ones included.
    filled: usize,
}

impl IntegerSet {
    fn with_room_for(count: usize) -> Self {
        Self { slots: vec![Slot::Empty; (count + 1).next_power_of_two().max(MIN_SLOTS)], len: 0, filled: 0 }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = i64> {
        self.slots.iter().filter_map(|slot| if let Slot::Full(number) = slot { Some(*number) } else { None })
    }

    /// The slot that holds `number`, or else the one where it would go.
    fn locate(&self, number: i64) -> Result<usize, usize> {
        let mask = self.slots.len() - 1;
        let mut perturbation = match number % HASH_MODULUS {
            -1 => -2,
            hash => hash,
        } as usize;
        let (mut start, mut reusable) = (perturbation & mask, None);
        loop {
            for index in start..=if start + NEIGHBOURS <= mask { start + NEIGHBOURS } else { start } {
                match self.slots[index] {
                    Slot::Empty => return Err(reusable.unwrap_or(index)),
                    Slot::Removed => reusable = Some(index),
                    Slot::Full(found) if found == number => return Ok(index),
                    Slot::Full(_) => {}
                }
            }
            perturbation >>= JUMP_SHIFT;
            start = (start * 5 + 1).wrapping_add(perturbation) & mask;
        }
    }

    fn contains(&self, number: i64) -> bool {
        self.locate(number).is_ok()
    }

    fn is_crowded_by(&self, more: usize) -> bool {
        (self.filled + more) * 5 >= (self.slots.len() - 1) * 3
    }

    fn place(&mut self, number: i64) {
        if let Err(index) = self.locate(number) {
            self.filled += usize::from(self.slots[index] == Slot::Empty);
            self.len += 1;
            self.slots[index] = Slot::Full(number);
        }
    }

    fn resize(&mut self, room: usize) {
        let old = std::mem::replace(self, Self::with_room_for(room));
        old.iter().for_each(|number| self.place(number));
    }

    fn insert(&mut self, number: i64) {
        self.place(number);
        if self.is_crowded_by(0) {
            self.resize(self.len * if self.len > LARGE { 2 } else { 4 });
        }
    }

    fn remove(&mut self, number: i64) -> bool {
        self.locate(number).map(|index| (self.slots[index], self.len) = (Slot::Removed, self.len - 1)).is_ok()
    }

    fn merged(mut self, other: &Self) -> Self {
        if self.is_crowded_by(other.len) {
            self.resize((self.len + other.len) * 2);
        }
        if self.filled == 0 && self.slots.len() == other.slots.len() {
            return other.clone();
        }
        other.iter().for_each(|number| self.place(number));
        self
    }

    /// A copy, which may have a table of another size and so another order.
    fn copy(&self) -> Self {
        Self::with_room_for(0).merged(self)
    }

    pub(super) fn union(&self, other: &Self) -> Self {
        self.copy().merged(other)
    }

    pub(super) fn intersection(&self, other: &Self) -> Self {
        let (smaller, larger) = if other.len > self.len { (self, other) } else { (other, self) };
        smaller.iter().filter(|number| larger.contains(*number)).collect()
    }

    pub(super) fn difference(&self, other: &Self) -> Self {
        if self.len / 4 <= other.len {
            return self.iter().filter(|number| !other.contains(*number)).collect();
        }
        let mut result = self.copy();
        for number in other.iter() {
            result.remove(number);
        }
        result
    }

    pub(super) fn symmetric_difference(&self, other: &Self) -> Self {
        let mut result = other.copy();
        for number in self.iter() {
            if !result.remove(number) {
                result.insert(number);
            }
        }
        result
    }
}

impl FromIterator<i64> for IntegerSet {
    fn from_iter<I: IntoIterator<Item = i64>>(numbers: I) -> Self {
        let mut set = Self::with_room_for(0);
        numbers.into_iter().for_each(|number| set.insert(number));
        set
    }
}
