//! Changes rule files and a preset's files under the clients' feet.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::sleep;

use crate::order::draw_size;
use crate::tally::Count;
use crate::tenant::Tenant;
use crate::traffic::Traffic;
use crate::versions::Subject;

/// The manual gives a rule file a millisecond.
const RULES_DELAY: Duration = Duration::from_millis(1);

/// Goes on until it is dropped. Pages are changed by the clients that purge them.
pub async fn edit(traffic: &Traffic<'_>, tenant: &Tenant, mut rng: Rng) {
    let has_rules = Subject::all_of(tenant).contains(&Subject::Rules);
    // The files of a preset must often outlast a second, or its workers give up booting.
    let (subject, delay, longest_gap) = match has_rules {
        true => (Subject::Rules, RULES_DELAY, 1000),
        false => (Subject::Application, Duration::ZERO, 3000),
    };
    loop {
        let version = tenant.change(subject);
        if !delay.is_zero() {
            sleep(delay).await;
        }
        tenant.versions.enforce(subject, version);
        traffic.tally().add(Count::Edits);
        // Otherwise the next change may fall into a boot.
        if !has_rules && rng.u8(..4) > 0 {
            while traffic.tally().latest_in_snapshot < version {
                sleep(Duration::from_millis(20)).await;
            }
            sleep(Duration::from_millis(rng.u64(..longest_gap))).await;
        }
        let gap = draw_size(&mut rng, longest_gap as usize);
        sleep(Duration::from_millis(gap as u64)).await;
    }
}
