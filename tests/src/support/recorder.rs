//! A list that handlers add to and tests wait on.

use std::fmt::Debug;

use tokio::sync::watch;

use super::TEST_TIMEOUT;

/// Clones are the same list.
#[derive(Debug)]
pub struct Recorder<T>(watch::Sender<Vec<T>>);

impl<T> Clone for Recorder<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Recorder<T> {
    fn default() -> Self {
        Self(watch::Sender::default())
    }
}

impl<T: Clone + Debug> Recorder<T> {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn record(&self, item: T) {
        self.0.send_modify(|items| items.push(item));
    }

    /// What has been recorded so far, in order.
    pub fn all(&self) -> Vec<T> {
        self.0.borrow().clone()
    }

    /// What has been recorded so far, which is then forgotten.
    pub fn take(&self) -> Vec<T> {
        self.0.send_replace(Vec::new())
    }

    /// Waits for at least `count` items, and returns all that there are.
    pub async fn wait_for(&self, count: usize) -> Vec<T> {
        self.wait_until(&format!("{count} items"), |items| items.len() >= count).await
    }

    /// Waits until `is_done` accepts the items, and returns them.
    pub async fn wait_until(&self, what: &str, mut is_done: impl FnMut(&[T]) -> bool) -> Vec<T> {
        const SHOWN: usize = 100;
        let mut changes = self.0.subscribe();
        let done = async { changes.wait_for(|items| is_done(items)).await.map(|it| it.clone()) };
        if let Ok(Ok(items)) = tokio::time::timeout(TEST_TIMEOUT, done).await {
            return items;
        }
        let items = self.all();
        let last = &items[items.len().saturating_sub(SHOWN)..];
        panic!("gave up waiting for {what}; there are {}, ending in {last:?}", items.len())
    }
}

impl Recorder<String> {
    /// Waits for a line that contains `text`, and returns the first.
    pub async fn wait_for_line(&self, text: &str) -> String {
        let find = |lines: &[String]| lines.iter().find(|line| line.contains(text)).cloned();
        let lines = self.wait_until(&format!("{text:?}"), |lines| find(lines).is_some()).await;
        find(&lines).expect("it was waited for")
    }

    /// The lines so far that contain `text`.
    pub fn containing(&self, text: &str) -> Vec<String> {
        self.0.borrow().iter().filter(|line| line.contains(text)).cloned().collect()
    }
}
