//! Counts what became of records.

/// The counts for one topic. A record is counted once it and all records before it are acknowledged.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub written: u64,
    pub filtered: u64,
    pub dead_lettered: u64,
    /// Bad records that were dropped, as the job has no dead-letter topic.
    pub skipped: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
}

impl Tally {
    /// The four counts of records, with the names that reports and metrics give them.
    pub fn outcomes(&self) -> [(&'static str, u64); 4] {
        [
            ("written", self.written),
            ("filtered", self.filtered),
            ("dead_lettered", self.dead_lettered),
            ("skipped", self.skipped),
        ]
    }

    pub fn read(&self) -> u64 {
        self.outcomes().iter().map(|(_, count)| count).sum()
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.written += other.written;
        self.filtered += other.filtered;
        self.dead_lettered += other.dead_lettered;
        self.skipped += other.skipped;
        self.bytes_read += other.bytes_read;
        self.bytes_written += other.bytes_written;
    }
}
