package scenarios

// All returns the catalogue.
func All() []Scenario {
	return []Scenario{
		// From the five reports.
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

		// Someone else answers.
		NodeIPCertOnFargate,
		SelectorAimedAtSibling,
		SelectorTooBroad,

		// Routing.
		WrongNamespaceNoCABundle,
		OrphanedWebhook,
		NamespaceStuckTerminating,
		DeadAPIService,
		IdleDeadConverter,
		EmptyService,
		EmptyServiceByEndpoint,
		WrongServicePort,
		ClosedTargetPort,
		TargetPortIsHealthPort,
		TargetPortIsMetricsPort,
		HeadlessService,
		RuleNamesAKind,
		Firewalled,

		// Backend.
		ScaledToZero,
		CrashLoop,
		Unschedulable,
		StillStarting,
		WebhooksSwitchedOff,
		BlocksOwnPods,
		BlocksRootCA,
		SlowWebhook,
		SlowFailOpenHooks,

		// Protocol.
		TLSTurnedOff,
		WrongPath,
		ResponseWithoutUID,
		ResponseIsHTML,
		MatchConditionReadsAbsentField,
		OldTLSVersion,
		ClientCertRequired,

		// Certificate.
		SecretDeleted,
		KeyDoesNotMatch,
		SharedCertSecret,
		CertForClusterLocal,
		ExpiredCert,
		CertFromTheFuture,
		CertAboutToExpire,
		ClientOnlyCert,
		IntermediateNotServed,
		HelmRegeneratesCA,
		OneBadReplica,
		BlocksAnotherRepair,

		// Trust.
		ReapplyResetsCABundle,
		PlaceholderCABundle,
		CARotated,
		WrongCAInSecret,
		APIServiceStaleCABundle,
		URLHookStaleCABundle,
		SilentlySkipped,
		ExpiredCA,
		InjectionPointsNowhere,

		// Stored versions.
		StrandedVersion,
		ConverterRefuses,

		// None of these.
		HangsUpOnAPIServer,

		// Controls.
		HealthyAdmission,
		HealthyConversion,
		HealthyAggregatedAPI,
		HealthyURLHook,
		TwoCABundle,
		KubeletPortOnPodNetwork,
		WildcardCert,
		IntermediateServed,
		PinnedLeaf,
		ShortLivedCert,
		UndeclaredPort,
		StaleFailedMount,
		RolloutInProgress,
	}
}
