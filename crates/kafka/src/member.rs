//! The members of a consumer group, as its coordinator describes them.

use crate::TopicPartition;

#[derive(Clone, Debug, PartialEq)]
pub struct GroupMember {
    pub id: String,
    pub client_id: String,
    pub host: String,
    /// The partitions assigned to it. The list is empty during a rebalance.
    pub partitions: Vec<TopicPartition>,
}

/// Parses an assignment of the consumer protocol: a version, and then each topic with its partitions. The remaining
/// fields differ between versions, and are not needed. `kafka-protocol` could decode this too, but only for the
/// versions that it knows.
pub(crate) fn assigned_partitions(mut bytes: &[u8]) -> Option<Vec<TopicPartition>> {
    let bytes = &mut bytes;
    let _version: [u8; 2] = take(bytes)?;
    let mut partitions = Vec::new();
    for _ in 0..i32::from_be_bytes(take(bytes)?) {
        let length = u16::from_be_bytes(take(bytes)?);
        let topic = str::from_utf8(bytes.split_off(..usize::from(length))?).ok()?;
        for _ in 0..i32::from_be_bytes(take(bytes)?) {
            partitions.push(TopicPartition::new(topic, i32::from_be_bytes(take(bytes)?)));
        }
    }
    Some(partitions)
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_assignment_is_read_and_one_that_is_cut_short_is_not() {
        let bytes = [0, 1, 0, 0, 0, 1, 0, 1, b't', 0, 0, 0, 2, 0, 0, 0, 4, 0, 0, 0, 7];
        assert_eq!(assigned_partitions(&bytes), Some(vec![TopicPartition::new("t", 4), TopicPartition::new("t", 7)]));
        assert!((0..bytes.len()).all(|length| assigned_partitions(&bytes[..length]).is_none()));
    }
}
