//! Bounds the memory that bodies take together, however many callers there are and however slowly they read.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The smallest budget, however low the limit on one body is set.
const MIN_BUDGET_BYTES: usize = 16 << 20;

/// The memory that bodies may take together, as one permit for each byte. A body gives its permits back when its last
/// copy is dropped.
pub(super) struct BodyBudget(Arc<Semaphore>);

pub(super) enum BodyError {
    TooLarge,
    /// Other bodies have used up the budget.
    Full,
    BrokenOff,
}

struct HeldBytes {
    bytes: Vec<u8>,
    permit: OwnedSemaphorePermit,
}

impl BodyBudget {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Semaphore::new(bytes.clamp(MIN_BUDGET_BYTES, Semaphore::MAX_PERMITS))))
    }

    /// Reads a whole body of at most `limit` bytes. `http_body_util::Limited` bounds only one body, and cannot charge
    /// each frame to a shared budget as it arrives.
    pub async fn read(&self, mut body: impl Body<Data = Bytes> + Unpin, limit: usize) -> Result<Bytes, BodyError> {
        if body.size_hint().lower() > limit as u64 {
            return Err(BodyError::TooLarge);
        }
        let mut held = HeldBytes { bytes: Vec::new(), permit: self.take(0).ok_or(BodyError::Full)? };
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(|_| BodyError::BrokenOff)?.into_data() else { continue };
            if held.bytes.len() + data.len() > limit {
                return Err(BodyError::TooLarge);
            }
            held.permit.merge(self.take(data.len()).ok_or(BodyError::Full)?);
            held.bytes.extend_from_slice(&data);
        }
        Ok(Bytes::from_owner(held))
    }

    /// Charges a body that the proxy has made to the budget. Returns `None` if too little of the budget is left.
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
