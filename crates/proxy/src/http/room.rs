//! Bounds the memory that bodies take together, however many callers there are and however slowly they read.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// However low the limit on one body is set.
const LEAST_BYTES: usize = 16 << 20;

/// It has one permit for each byte. A body gives its permits back when its last copy is dropped.
pub(super) struct Room(Arc<Semaphore>);

pub(super) enum ReadError {
    TooLarge,
    /// Other bodies have taken the room.
    Full,
    BrokenOff,
}

struct HeldBytes {
    bytes: Vec<u8>,
    permit: OwnedSemaphorePermit,
}

impl Room {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Semaphore::new(bytes.clamp(LEAST_BYTES, Semaphore::MAX_PERMITS))))
    }

    pub async fn read(&self, mut body: impl Body<Data = Bytes> + Unpin, limit: usize) -> Result<Bytes, ReadError> {
        if body.size_hint().lower() > limit as u64 {
            return Err(ReadError::TooLarge);
        }
        let mut held = HeldBytes { bytes: Vec::new(), permit: self.take(0).ok_or(ReadError::Full)? };
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(|_| ReadError::BrokenOff)?.into_data() else { continue };
            if held.bytes.len() + data.len() > limit {
                return Err(ReadError::TooLarge);
            }
            held.permit.merge(self.take(data.len()).ok_or(ReadError::Full)?);
            held.bytes.extend_from_slice(&data);
        }
        Ok(Bytes::from_owner(held))
    }

    /// `None` if there is no room for it.
    pub fn hold(&self, text: String) -> Option<Bytes> {
        let permit = self.take(text.len())?;
        Some(Bytes::from_owner(HeldBytes { bytes: text.into_bytes(), permit }))
    }

    fn take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.0.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
    }
}

impl AsRef<[u8]> for HeldBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
