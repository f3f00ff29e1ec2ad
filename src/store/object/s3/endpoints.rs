//! The URLs of AWS's services in each partition, and of a bucket.

use url::Url;

use super::settings::Settings;
use crate::error::{Error, Result};
use crate::remedy;

/// The domains of the partitions, by how their regions' names begin.
const PARTITIONS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("us-isof-", "csp.hci.ic.gov"),
];

/// The host of a service, such as `s3` or `portal.sso`.
pub(super) fn host(service: &str, region: &str, fips: bool) -> Result<String> {
    if fips && region.starts_with("cn-") {
        return Err(Error::unsupported(format_args!(
            "the region `{region}` has no FIPS endpoints; unset AWS_USE_FIPS_ENDPOINT, and \
             `use_fips_endpoint` in the profile"
        )));
    }
    let partition = PARTITIONS.iter().find(|(start, _)| region.starts_with(start));
    let domain = partition.map_or("amazonaws.com", |(_, domain)| domain);
    // In GovCloud, the usual endpoints of the other services are the validated ones.
    let is_apart = fips && (service == "s3" || !region.starts_with("us-gov-"));
    Ok(format!("{service}{}.{region}.{domain}", if is_apart { "-fips" } else { "" }))
}

/// Where a bucket is, but for its region.
pub(super) struct Address {
    bucket: String,
    /// `None` stands for AWS itself.
    endpoint: Option<Url>,
    virtual_hosted: bool,
    fips: bool,
}

impl Address {
    pub fn new(bucket: &str, endpoint: Option<Url>, settings: &Settings<'_>) -> Result<Address> {
        if endpoint.is_none() && ["--x-s3", "--xa-s3"].iter().any(|end| bucket.ends_with(end)) {
            return Err(Error::unsupported(
                "directory buckets (S3 Express One Zone) are not supported; use a general purpose bucket",
            ));
        }
        if endpoint.is_none() && bucket.contains(':') {
            let remedy = remedy::option("endpoint");
            return Err(Error::invalid(format_args!("AWS has no tenants' buckets; set {remedy}")));
        }
        let fips = endpoint.is_none() && settings.is_on("use_fips_endpoint");
        // A name with a dot would not match the certificate.
        let virtual_hosted = settings.options.virtual_hosted || fips && !bucket.contains('.');
        Ok(Address { bucket: bucket.to_owned(), endpoint, virtual_hosted, fips })
    }

    /// The URL that keys are appended to.
    pub fn bucket_url(&self, region: &str) -> Result<String> {
        let mut url = match &self.endpoint {
            Some(url) => url.clone(),
            None => Url::parse(&format!("https://{}", host("s3", region, self.fips)?))
                .map_err(Error::invalid)?,
        };
        if !self.virtual_hosted {
            let bucket = self.bucket.replace(':', "%3A");
            return Ok(format!("{}/{bucket}", url.as_str().trim_end_matches('/')));
        }
        let host = format!("{}.{}", self.bucket, url.host_str().unwrap_or(""));
        if self.bucket.contains(':') || url.set_host(Some(&host)).is_err() {
            return Err(Error::invalid(
                "the option `virtual_hosted` needs an endpoint with a domain name, and a bucket \
                 whose name can be part of it",
            ));
        }
        Ok(url.as_str().trim_end_matches('/').to_owned())
    }
}
