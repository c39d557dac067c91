# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: a replica that stays down
    interval: 1m
    input_series:
      - series: up{job="muster", instance="a"}
        values: 1 0x10
      - series: up{job="muster", instance="b"}
        values: 1 0 1x9
    alert_rule_test:
      - { alertname: MusterReplicaDown, eval_time: 2m, exp_alerts: [] }
      - alertname: MusterReplicaDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: muster, instance: a }
            exp_annotations:
              summary: "a cannot be scraped. Check the server, its database and the token."

  - name: no passes, but not a change of leader
    interval: 1m
    input_series:
      - series: muster_scheduling_pass_seconds_count{job="muster", instance="a"}
        values: 0+60x5 300x20
      - series: muster_scheduling_pass_seconds_count{job="muster", instance="b"}
        values: 0x5 60+60x5 360x14
    alert_rule_test:
      - { alertname: MusterSchedulerStopped, eval_time: 12m, exp_alerts: [] }
      - alertname: MusterSchedulerStopped
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: critical, job: muster }
            exp_annotations:
              summary: "No replica makes scheduling passes. Check /readyz and the servers' logs."

  - name: queued jobs and no agent, once for two replicas
    interval: 1m
    input_series:
      - series: muster_jobs{job="muster", instance="a", pool="ci", state="queued"}
        values: 3x20
      - series: muster_jobs{job="muster", instance="b", pool="ci", state="queued"}
        values: 3x20
      - series: muster_agents{job="muster", instance="a", pool="ci", status="idle"}
        values: 0x20
      - series: muster_jobs{job="muster", instance="a", pool="served", state="queued"}
        values: 3x20
      - series: muster_agents{job="muster", instance="a", pool="served", status="busy"}
        values: 1x20
      - series: muster_jobs{job="muster", instance="a", pool="empty", state="queued"}
        values: 0x20
    alert_rule_test:
      - { alertname: MusterPoolHasNoAgents, eval_time: 9m, exp_alerts: [] }
      - alertname: MusterPoolHasNoAgents
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, job: muster, pool: ci }
            exp_annotations:
              summary: "Pool ci has queued jobs, and no agent online."

  - name: a long wait
    interval: 1m
    input_series:
      - series: muster_oldest_queued_job_seconds{job="muster", instance="a", pool="ci"}
        values: 0+60x40
    alert_rule_test:
      - { alertname: MusterJobWaitsLong, eval_time: 34m, exp_alerts: [] }
      - alertname: MusterJobWaitsLong
        eval_time: 37m
        exp_alerts:
          - exp_labels: { severity: warning, job: muster, pool: ci }
            exp_annotations:
              summary: "A job has waited over 30 minutes. See why: muster job list --pool ci --state queued"

  - name: mostly failures, across replicas, and more than a few
    interval: 1m
    input_series:
      - series: muster_jobs_ended_total{job="muster", instance="a", pool="ci", state="failed"}
        values: 0+2x20
      - series: muster_jobs_ended_total{job="muster", instance="b", pool="ci", state="timed_out"}
        values: 0+2x20
      - series: muster_jobs_ended_total{job="muster", instance="a", pool="ci", state="succeeded"}
        values: 0+3x20
      - series: muster_jobs_ended_total{job="muster", instance="a", pool="busy", state="failed"}
        values: 0+2x20
      - series: muster_jobs_ended_total{job="muster", instance="a", pool="busy", state="succeeded"}
        values: 0+9x20
      - series: muster_jobs_ended_total{job="muster", instance="a", pool="quiet", state="failed"}
        values: 0x5 1x15
      - series: muster_jobs_ended_total{job="muster", instance="a", pool="quiet", state="succeeded"}
        values: 0x20
    alert_rule_test:
      - { alertname: MusterJobsFailing, eval_time: 4m, exp_alerts: [] }
      - alertname: MusterJobsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: muster, pool: ci }
            exp_annotations:
              summary: "More jobs fail than succeed in pool ci."

  - name: one lost job
    interval: 1m
    input_series:
      - series: muster_jobs_ended_total{job="muster", instance="a", pool="ci", state="lost"}
        values: 0x5 1x30
    alert_rule_test:
      - { alertname: MusterJobsLost, eval_time: 5m, exp_alerts: [] }
      - alertname: MusterJobsLost
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, job: muster, pool: ci }
            exp_annotations:
              summary: "Jobs were lost. See which: muster job list --pool ci --state lost"
      - { alertname: MusterJobsLost, eval_time: 25m, exp_alerts: [] }

  - name: an agent that stays silent
    interval: 1m
    input_series:
      - series: muster_agents{job="muster", instance="a", pool="ci", status="unknown"}
        values: 1x3 0x10
      - series: muster_agents{job="muster", instance="a", pool="ci", status="errored"}
        values: 0x3 1x10
      - series: muster_agents{job="muster", instance="a", pool="other", status="exited"}
        values: 1x14
    alert_rule_test:
      - { alertname: MusterAgentSilent, eval_time: 4m, exp_alerts: [] }
      - alertname: MusterAgentSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: muster, pool: ci }
            exp_annotations:
              summary: "An agent of pool ci has stopped reporting. Restart it, or remove it."

  - name: an agent that stays unfit
    interval: 1m
    input_series:
      - series: muster_agents_unfit{job="muster", instance="a", pool="ci"}
        values: 1x15
    alert_rule_test:
      - { alertname: MusterAgentUnfit, eval_time: 9m, exp_alerts: [] }
      - alertname: MusterAgentUnfit
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, job: muster, pool: ci }
            exp_annotations:
              summary: "An agent of pool ci can take no work. See why: muster agent list"

  - name: a held workspace, until it is unlocked
    interval: 1m
    input_series:
      - series: muster_workspaces_held{job="muster", instance="a", pool="ci"}
        values: 1x7 0x5
    alert_rule_test:
      - alertname: MusterWorkspaceHeld
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: muster, pool: ci }
            exp_annotations:
              summary: "A workspace in pool ci is held after an apply, and takes no other."
      - { alertname: MusterWorkspaceHeld, eval_time: 9m, exp_alerts: [] }

  - name: the server's errors, and not its callers'
    interval: 1m
    input_series:
      - series: muster_rpcs_total{job="muster", instance="a", code="ok"}
        values: 0+90x15
      - series: muster_rpcs_total{job="muster", instance="a", code="unavailable"}
        values: 0+10x15
      - series: muster_rpcs_total{job="muster", instance="b", code="not_found"}
        values: 0+50x15
    alert_rule_test:
      - { alertname: MusterCallsFailing, eval_time: 4m, exp_alerts: [] }
      - alertname: MusterCallsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: muster, instance: a }
            exp_annotations:
              summary: "a fails over 5% of its calls. Its log has the cause."
