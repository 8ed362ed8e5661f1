//! When to stop hoping that expired credentials are renewed.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use aws_smithy_runtime_api::client::interceptors::context::InterceptorContext;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::retries::classifiers::{ClassifyRetry, RetryAction};

const RENEWAL: Duration = Duration::from_secs(5);

/// The SDK renews expired credentials and tries again. With keys that it cannot renew, that would go on for minutes.
#[derive(Clone, Debug, Default)]
pub struct Expiry {
    /// Since when AWS has called the credentials expired, and said nothing else.
    since: Arc<Mutex<Option<Instant>>>,
}

impl ClassifyRetry for Expiry {
    fn name(&self) -> &'static str {
        "Expiry"
    }

    fn classify_retry(&self, context: &InterceptorContext) -> RetryAction {
        let Some(response) = context.response() else { return RetryAction::NoActionIndicated };
        let mut since = self.since.lock().unwrap_or_else(PoisonError::into_inner);
        *since = says_expired(response).then(|| since.unwrap_or_else(Instant::now));
        match *since {
            Some(first) if first.elapsed() > RENEWAL => RetryAction::RetryForbidden,
            _ => RetryAction::NoActionIndicated,
        }
    }
}

/// From the raw answer, because the parsed error is of another type for each operation.
fn says_expired(response: &HttpResponse) -> bool {
    let body = || String::from_utf8_lossy(response.body().bytes().unwrap_or_default());
    let kind = response.headers().get("x-amzn-errortype").unwrap_or_default();
    response.status().is_client_error() && (kind.contains("ExpiredToken") || body().contains("ExpiredToken"))
}
