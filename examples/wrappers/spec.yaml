# The evacuation preset with a custom reward and observation. Run it from this directory.
base: evacuation
name: wrappers
task:
  wrappers:  # innermost first
    - name: robot_wrappers:ClearancePenalty
      arguments: {min_clearance: 0.3, penalty: 2}
    - robot_wrappers:AppendLastAction
  info_metrics: [close_steps]  # logged as train/info/close_steps and eval/info/close_steps
