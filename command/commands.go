package command

// commands lists every command, in the order of the manual.
func commands() []*spec {
	return []*spec{
		agentCommand, status, versionCommand,
		clusterInit, clusterToken, clusterJoin, configValidate,

		volumeStatus, volumeExplain, volumeInit, volumeValidate, volumeCreate, volumeRegister,
		volumeExpand, volumeModify, volumeMove, volumeDetach, volumeDeregister, volumeDelete, volumeConfirm, volumeImport,
		volumeSnapshotCreate, volumeSnapshotList, volumeSnapshotDelete, volumeClaimList, volumeClaimDelete,
		volumeClassApply, volumeClassList, volumeClassStatus, volumeClassDelete,
		backupCreate, backupList, backupStatus, backupRestore, backupVerify, backupDelete,
		backupRepositoryApply, backupRepositoryList, backupRepositoryDelete,
		pluginStatus, pluginLocal,

		jobRun, jobPlan, jobStatus, jobStop, jobValidate, jobInspect, jobHistory, jobRevert, jobRestart, jobScale, jobDispatch, jobPeriodicForce,
		deploymentList, deploymentStatus, deploymentPromote, deploymentFail, deploymentPause, deploymentResume, deploymentJudge,
		allocStatus, allocLogs, allocFS, allocExec, allocChecks, allocRestart, allocSignal, allocStop, evalStatus,
		serviceList, serviceInfo, varPut, varGet, varList, varPurge,
		nodeStatus, nodeDrain, nodeEligibility, nodeOutOfService, nodePurge, nodeResetIdentity,
		nodeMetaApply, nodeMetaRead, nodePoolApply, nodePoolList, nodePoolInfo, nodePoolNodes, nodePoolJobs, nodePoolDelete,
		namespaceApply, namespaceList, namespaceStatus, namespaceDelete,

		aclBootstrap, aclPolicyApply, aclPolicyList, aclPolicyInfo, aclPolicyDelete,
		aclRoleCreate, aclRoleList, aclRoleInfo, aclRoleUpdate, aclRoleDelete,
		aclTokenCreate, aclTokenList, aclTokenInfo, aclTokenSelf, aclTokenUpdate, aclTokenDelete,
		tlsCACreate, tlsCertCreate,

		serverMembers, operatorRaftListPeers, operatorRaftRemovePeer,
		operatorSnapshotSave, operatorSnapshotRestore, operatorSnapshotInspect,
		operatorBackupEnable, operatorBackupDisable, operatorBackupStatus, operatorBackupCreate,
		operatorBackupList, operatorBackupRestore, operatorBackupDelete,
		operatorKeysExport, operatorKeysImport, operatorKeysRotate, operatorMetrics, systemGC,
	}
}

// groups gives the summary of each word that leads to other commands.
var groups = map[string]string{
	"acl":               "Control who may do what",
	"acl policy":        "Work with ACL policies",
	"acl role":          "Work with sets of policies that tokens share",
	"deployment":        "Follow and steer the rollout of a job's version",
	"node meta":         "Read and change a node's metadata",
	"node pool":         "Work with node pools",
	"acl token":         "Work with ACL tokens",
	"alloc":             "Look at allocations, their logs and files, or run a command in one",
	"backup":            "Take, restore and verify backups of volumes",
	"backup repository": "Work with the places where backups are kept",
	"cluster":           "Set up a secured cluster, with one command on each machine",
	"config":            "Check an agent's files",
	"eval":              "Look at the scheduler's evaluations",
	"job":               "Run, stop and look at jobs",
	"job periodic":      "Work with periodic jobs",
	"namespace":         "Work with namespaces",
	"node":              "Look at nodes, drain them, or declare them off",
	"operator":          "Look after the servers: Raft, backups, keys and metrics",
	"operator backup":   "Keep the cluster's state and keys in a repository, and bring them back",
	"operator keys":     "Work with the keys that seal secrets",
	"operator raft":     "Work with the servers that hold the log",
	"operator snapshot": "Back up and restore the cluster's state",
	"plugin":            "Look at CSI plugins, or run the built-in one",
	"server":            "Look at the servers",
	"service":           "Look at the catalog of services",
	"var":               "Work with variables, which hold secrets for tasks",
	"system":            "Tidy the cluster's state",
	"tls":               "Make certificates",
	"tls ca":            "Make a certificate authority",
	"tls cert":          "Make certificates for agents and people",
	"volume":            "Create, explain, change and delete volumes",
	"volume claim":      "List and end the ties to sticky host volumes",
	"volume class":      "Work with named templates for volumes",
	"volume snapshot":   "Take, list and delete snapshots of volumes",
}
