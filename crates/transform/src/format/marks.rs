//! The positions that a scanner records for one key or value.
//!
//! A *mark* is a cell that most often holds a position in the input. The marks of the root make up one *frame*. Each
//! item that a loop goes through has a frame of its own, and so has each record that a function is called on. All
//! frames lie on one tape, so that the input is read once, however deep it nests.

use reschema_schema_model::limits::Limit;

/// The place of a cell in its frame.
pub(crate) type Mark = u32;

/// The first marks of a frame hold where its value starts and ends.
pub(crate) const START: Mark = 0;
pub(crate) const END: Mark = 1;
/// A mark that nothing reads. Scanners write unneeded positions to it, which saves them a branch.
pub(crate) const SPARE: Mark = 2;

#[derive(Default)]
pub(crate) struct Marks {
    /// Each frame follows a cell that links to the frame of the next item.
    tape: Vec<usize>,
    /// The place of the frame that is being filled. After a scan, that is the root frame.
    current: usize,
}

/// The frames of an array's or a map's items, while they are gathered.
#[derive(Default)]
pub(crate) struct ItemFrames {
    pub first: usize,
    pub count: usize,
    last: usize,
}

/// The frames of one record would take more memory than `limits.item.bytes` allows.
pub(crate) struct TapeFull;

impl Marks {
    /// Starts on a record, with a root frame of zeros.
    #[inline]
    pub fn begin(&mut self, size: usize) {
        self.tape.clear();
        self.tape.resize(size, 0);
        self.current = 0;
    }

    #[inline(always)]
    pub fn set(&mut self, mark: Mark, value: usize) {
        self.tape[self.current + mark as usize] = value;
    }

    #[inline(always)]
    pub fn get(&self, mark: Mark) -> usize {
        self.tape[self.current + mark as usize]
    }

    /// The frame that is being filled.
    #[inline]
    pub fn current_frame(&mut self) -> &mut [usize] {
        &mut self.tape[self.current..]
    }

    /// Adds a frame of zeros, and returns its place.
    #[inline]
    pub fn add_frame(&mut self, size: usize, max_bytes: &Limit) -> Result<usize, TapeFull> {
        let place = self.tape.len() + 1;
        if (place + size) * size_of::<usize>() > max_bytes.value {
            return Err(TapeFull);
        }
        self.tape.resize(place + size, 0);
        Ok(place)
    }

    /// Adds a frame that was filled elsewhere, and returns its place.
    pub fn add_filled_frame(&mut self, frame: &[usize]) -> usize {
        self.tape.push(0);
        self.tape.extend_from_slice(frame);
        self.tape.len() - frame.len()
    }

    /// Goes on to fill the frame at `place`. Returns the place of the frame that was being filled before.
    #[inline]
    pub fn enter(&mut self, place: usize) -> usize {
        std::mem::replace(&mut self.current, place)
    }

    /// Appends the frame at `place` to the linked list `items`.
    #[inline]
    pub fn link(&mut self, items: &mut ItemFrames, place: usize) {
        if items.count == 0 {
            items.first = place;
        } else {
            self.tape[items.last - 1] = place;
        }
        items.last = place;
        items.count += 1;
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.tape.as_slice())
    }

    #[inline]
    pub fn root(&self) -> &[usize] {
        self.frame(self.current)
    }

    #[inline]
    pub fn frame(&self, place: usize) -> &[usize] {
        &self.tape[place..]
    }

    /// The place of the next item's frame.
    #[inline]
    pub fn next(&self, place: usize) -> usize {
        self.tape[place - 1]
    }
}
