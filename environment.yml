# From the checkout: conda env create -f environment.yml && conda activate agentlab
name: agentlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[android,gym,lab,mcp,serve]
