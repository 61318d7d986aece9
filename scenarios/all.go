package scenarios

// All returns the catalogue.
func All() []Scenario {
	return []Scenario{
		SwappedWebhookImage,
		SwappedImageOnUpgrade,
		MissingCertSecret,
		HTTPConversionServer,
		WrongNamespace,
		ConversionWebhookDisabled,
		NodeIPCert,
		EmptyCertSecret,
		CNOnlyCert,
		CertForOtherNamespace,
		HealthyAdmission,
		HealthyConversion,
	}
}
